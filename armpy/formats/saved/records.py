"""The manifest's schema. Files hold these field names, so they never change."""

from __future__ import annotations

from typing import Any

import attrs

from armpy.formats.model import TensorSpec
from armpy.formats.saved.container import Block
from armpy.layers.control.bodies import Port
from armpy.sizes.record import SizesRecord
from armpy.tensor import Shape


@attrs.frozen
class TensorRecord:
    #: A position in `Manifest.infos`.
    info: int
    #: A constant's values, or a state's initial ones.
    data: Block | None
    #: 2 or 4 if the block packs each element into so many bits.
    bits: int = 0


@attrs.frozen
class LayerRecord:
    name: str
    #: A position in `Manifest.descriptors`.
    descriptor: int
    inputs: list[int]
    outputs: list[int]
    #: Whether the next phase of the network's sizes starts with this layer.
    is_driven: bool = False


@attrs.frozen
class NetworkRecord:
    """The network for the requests that pass its guards. It names tensors by their position."""

    tensors: list[TensorRecord]
    inputs: dict[str, int]
    #: In version 1, the inputs whose values are built into the network, as constant tensors.
    fixed_inputs: dict[str, int]
    states: dict[str, int]
    layers: list[LayerRecord]
    outputs: dict[str, int]
    sizes: SizesRecord = attrs.Factory(SizesRecord)
    #: The info of each state whose shape is not that of its initial value.
    resized_states: dict[str, int] = attrs.Factory(dict)


@attrs.frozen
class GraphRecord:
    """A signature's own graph."""

    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    networks: list[NetworkRecord]


@attrs.frozen
class BodyRecord:
    """The body of a branch or a loop. Descriptors name it by its position in `Manifest.bodies`."""

    ports: list[Port]
    changing: int
    #: They may hold only the bodies before this one.
    networks: list[NetworkRecord]
    #: Why there is no network, if so.
    refusal: str


@attrs.frozen
class SignatureRecord:
    #: 0 is the main graph, and 1 the first of `Manifest.graphs`.
    graph: int
    input_names: dict[str, str]
    output_names: dict[str, str]


@attrs.frozen
class Manifest:
    inputs: dict[str, TensorSpec]
    optional_inputs: dict[str, TensorSpec]
    input_aliases: dict[str, str]
    outputs: dict[str, TensorSpec]
    #: These two tables are decoded for each network, because their free sizes are its own.
    infos: list[Any]
    descriptors: list[Any]
    networks: list[NetworkRecord]
    #: The input shapes that the file's maker named or ran. Version 1 has a network for each.
    shapes: list[dict[str, Shape]] | None = None
    graphs: list[GraphRecord] = attrs.Factory(list)
    signatures: dict[str, SignatureRecord] = attrs.Factory(dict)
    metadata: dict[str, str] = attrs.Factory(dict)
    bodies: list[BodyRecord] = attrs.Factory(list)
