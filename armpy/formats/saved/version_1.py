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


def read_deciding_inputs(network: Network, fixed: Mapping[str, Array]) -> None:
    """Let a network serve only the `fixed` values, which it has built in."""
    for name, values in fixed.items():
        descriptor = ReadDescriptor(len(network.sizes.readings))
        network.add_driven_layer(descriptor, [network.inputs[name]], reading_of_values(values))
