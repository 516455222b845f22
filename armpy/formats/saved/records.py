"""The manifest's schema. Files hold these field names, so they never change."""

from __future__ import annotations

from typing import Any

import attrs

from armpy.formats.model import TensorSpec
from armpy.formats.saved.container import Block
from armpy.tensor import Shape, TensorInfo


@attrs.frozen
class TensorRecord:
    #: A position in `Manifest.infos`.
    info: int
    #: A constant's values, or a state's initial ones.
    data: Block | None


@attrs.frozen
class LayerRecord:
    name: str
    #: A position in `Manifest.descriptors`.
    descriptor: int
    inputs: list[int]
    outputs: list[int]


@attrs.frozen
class NetworkRecord:
    """The network for one set of inputs. It names tensors by their position in `tensors`."""

    tensors: list[TensorRecord]
    inputs: dict[str, int]
    #: The inputs whose values are built into the network, as constant tensors.
    fixed_inputs: dict[str, int]
    states: dict[str, int]
    layers: list[LayerRecord]
    outputs: dict[str, int]


@attrs.frozen
class Manifest:
    inputs: dict[str, TensorSpec]
    optional_inputs: dict[str, TensorSpec]
    input_aliases: dict[str, str]
    outputs: dict[str, TensorSpec]
    infos: list[TensorInfo]
    descriptors: list[Any]
    networks: list[NetworkRecord]

    def shapes_of(self, network: NetworkRecord) -> dict[str, Shape]:
        given = network.inputs | network.fixed_inputs
        return {name: self.infos[network.tensors[at].info].shape for name, at in given.items()}
