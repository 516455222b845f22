"""Turns networks into records."""

from __future__ import annotations

import logging
from typing import cast
from weakref import WeakKeyDictionary

import attrs
import numpy as np

from armpy.errors import UnsupportedError
from armpy.formats.saved.bodies import BodyNetworks, BodyRecorder, bodies_in
from armpy.formats.saved.compact_weights import UnfoldingNetwork, stored_form
from armpy.formats.saved.container import Block, Writer
from armpy.formats.saved.encoding import as_text, encoder
from armpy.formats.saved.records import (
    BodyRecord,
    LayerRecord,
    NetworkRecord,
    TensorRecord,
)
from armpy.layers import Descriptor
from armpy.layers.control.bodies import Body
from armpy.network import Constant, Tensor
from armpy.network.driven import DrivenDescriptor
from armpy.sizes.atoms import CALL
from armpy.sizes.record import SizesRecord
from armpy.tensor import TensorInfo

_log = logging.getLogger("armpy")


class NetworkWriter:
    """Writes the blocks of networks, and fills the tables that they share."""

    def __init__(self, writer: Writer) -> None:
        #: Keyed by their JSON text, since descriptors that differ in 0.0 and -0.0 compare equal.
        self.descriptors: dict[str, int] = {}
        self.infos: dict[str, int] = {}
        self.bodies: list[BodyRecord] = []
        self.body_recorder = BodyRecorder()
        self._written: dict[BodyNetworks, int] = {}
        self._body_positions: WeakKeyDictionary[Body, int] = WeakKeyDictionary()
        self.encode = encoder(writer, self._body_positions)
        self._writer = writer
        self._blocks: dict[bytes, tuple[Block, int]] = {}

    def record(self, network: UnfoldingNetwork) -> NetworkRecord:
        for _, body in bodies_in(network):
            self._body_positions[body] = self._body(self.body_recorder.bodies[body.identity])
        unfolded = network.unfolded_layers()
        computed = {layer.outputs[0] for layer in unfolded}
        initial = {network.inputs[each.name]: each.initial for each in network.states}
        positions: dict[Tensor, int] = {}

        def at(tensor: Tensor) -> int:
            return positions.setdefault(tensor, len(positions))

        def record_of(tensor: Tensor) -> TensorRecord:
            if tensor in initial:
                info = attrs.evolve(tensor.info, shape=initial[tensor].shape)
                return self._tensor(info, Constant.of(initial[tensor]))
            if tensor in computed:
                return self._tensor(attrs.evolve(tensor.info, constant=False), None)
            return self._tensor(tensor.info, tensor.constant)

        inputs = {name: at(x) for name, x in network.inputs.items() if x not in initial}
        states = {name: at(x) for name, x in network.inputs.items() if x in initial}
        layers = [
            LayerRecord(
                x.name,
                self._descriptor(x.descriptor),
                [*map(at, x.inputs)],
                [*map(at, x.outputs)],
                isinstance(x.descriptor, DrivenDescriptor),
            )
            for x in [*unfolded, *network.layers]
        ]
        outputs = {name: at(tensor) for name, tensor in network.outputs.items()}
        resized = {
            x: self._info(network.inputs[x].info) for x in states if x in network.state_shapes
        }
        tensors, sizes = list(map(record_of, positions)), SizesRecord.of(network.sizes)
        if any(atom.operation == CALL for atom in sizes.atoms):
            raise UnsupportedError("a size that a Python function computes cannot be saved")
        return NetworkRecord(tensors, inputs, {}, states, layers, outputs, sizes, resized)

    def _body(self, found: BodyNetworks) -> int:
        if found not in self._written:
            networks = [self.record(cast(UnfoldingNetwork, x.network)) for x in found.recordings]
            refusal = "" if networks else found.refusal
            if refusal:
                _log.warning(
                    "a run that comes to one body of %r will fail: %s", found.name, refusal
                )
            self._written[found] = len(self.bodies)
            self.bodies.append(BodyRecord(found.body.ports, found.body.changing, networks, refusal))
        return self._written[found]

    def _info(self, info: TensorInfo) -> int:
        return self.infos.setdefault(as_text(self.encode(info)), len(self.infos))

    def _tensor(self, info: TensorInfo, constant: Constant | None) -> TensorRecord:
        if not constant:
            return TensorRecord(self._info(info), None)
        if constant.key not in self._blocks:
            data, bits = stored_form(np.asarray(constant.value), info.dtype)
            self._blocks[constant.key] = self._writer.add_block(data), bits
        return TensorRecord(self._info(info), *self._blocks[constant.key])

    def _descriptor(self, descriptor: Descriptor) -> int:
        encoded = self.encode(descriptor)
        try:
            text = as_text(encoded)
        except TypeError as error:
            raise UnsupportedError(
                f"a field of {descriptor.kind} cannot be saved: {error}"
            ) from None
        return self.descriptors.setdefault(text, len(self.descriptors))
