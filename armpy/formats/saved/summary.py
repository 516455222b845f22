"""What a session needs of a saved file, if its plan is in the cache: all but the networks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from armpy.formats.model import TensorSpec
from armpy.tensor import Shape

Specs = Mapping[str, TensorSpec]


class Summary(NamedTuple):
    #: The inputs and outputs of the main graph, and then of the signatures' own graphs.
    graphs: Sequence[tuple[Specs, Specs]]
    #: For each signature: the position of its graph, and that one's names for its own.
    signatures: Mapping[str, tuple[int, Mapping[str, str], Mapping[str, str]]]
    optional_inputs: Specs
    input_aliases: Mapping[str, str]
    metadata: Mapping[str, str]
    shapes: Sequence[Mapping[str, Shape]]
