"""What version 1 files hold in another form: one network for each shape and deciding value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from armpy.formats.model import Request
from armpy.network import Network
from armpy.network.driven import ReadDescriptor, reading_of_values
from armpy.network.recording import Recording
from armpy.tensor import Array, Shape


def example_shapes(recordings: Sequence[Recording]) -> list[Mapping[str, Shape]]:
    return [Request.of(recording.network).shapes for recording in recordings]


def read_deciding_inputs(
    network: Network, names: Sequence[str], fixed: Mapping[str, Array]
) -> None:
    """Let a network serve only the `fixed` values, which it has built in.

    All networks for one set of shapes read the same `names`, so that their readings are comparable.
    """
    for name in names:
        tensor = network.inputs[name]
        if name in fixed:
            expected = reading_of_values(fixed[name])
        else:
            expected = tuple(network.sizes.add_variable(name, 0) for _ in range(tensor.size))
        network.add_driven_layer(ReadDescriptor(len(network.sizes.readings)), [tensor], expected)
