"""Saves a model's networks."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from armpy.errors import LifecycleError, UnsupportedError, reporting_memory
from armpy.files import Source
from armpy.formats.model import Model, Request
from armpy.formats.saved.compact_weights import UnfoldingNetwork
from armpy.formats.saved.container import Block, Writer, writing
from armpy.formats.saved.encoding import encoder
from armpy.formats.saved.records import LayerRecord, Manifest, NetworkRecord, TensorRecord
from armpy.layers import Descriptor
from armpy.network import Constant, Tensor
from armpy.tensor import TensorInfo

_progress = logging.getLogger("armpy.progress")


def save_model(
    model: Model,
    planned: Sequence[Request],
    path: str | os.PathLike[str],
    also_read: Sequence[Source] = (),
) -> None:
    """Save the networks that a session has planned. A .armpy file keeps all that it had."""
    requests = model.saved_requests or planned
    if not requests:
        raise LifecycleError(
            "there is no network to save yet, because it depends on the inputs; "
            "run the session once on each shape first"
        )
    write_networks(model, requests, path, also_read)


@reporting_memory()
def write_networks(
    model: Model,
    requests: Sequence[Request],
    path: str | os.PathLike[str],
    also_read: Sequence[Source] = (),
) -> None:
    """Write the network of each request. They are built one at a time, to bound the memory."""
    with writing(path, model.sources, also_read) as writer:
        tables, networks = _Tables(writer), []
        for count, request in enumerate(requests, 1):
            _progress.info("saving network %d of %d", count, len(requests))
            network = UnfoldingNetwork()
            model.trace(request, network)
            networks.append(tables.record(network, {x: network.inputs[x] for x in request.shapes}))
        manifest = Manifest(
            dict(model.inputs),
            dict(model.optional_inputs),
            dict(model.input_aliases),
            dict(model.outputs),
            list(tables.infos),
            [json.loads(text) for text in tables.descriptors],
            networks,
        )
        writer.finish(tables.encode(manifest))


class _Tables:
    """What the networks of a file share."""

    def __init__(self, writer: Writer) -> None:
        self.infos: dict[TensorInfo, int] = {}
        #: Keyed by their JSON text, since descriptors that differ in 0.0 and -0.0 compare equal.
        self.descriptors: dict[str, int] = {}
        self.encode = encoder(writer)
        self._writer = writer
        self._blocks: dict[bytes, Block] = {}

    def record(self, network: UnfoldingNetwork, given: Mapping[str, Tensor]) -> NetworkRecord:
        network.prune()
        unfolded = network.unfolded_layers()
        computed = {layer.outputs[0] for layer in unfolded}
        initial = {network.inputs[each.name]: Constant.of(each.initial) for each in network.states}
        positions: dict[Tensor, int] = {}

        def at(tensor: Tensor) -> int:
            return positions.setdefault(tensor, len(positions))

        inputs = {name: at(tensor) for name, tensor in given.items() if not tensor.constant}
        fixed = {name: at(tensor) for name, tensor in given.items() if tensor.constant}
        states = {state.name: at(network.inputs[state.name]) for state in network.states}
        layers = [
            LayerRecord(
                x.name, self._descriptor(x.descriptor), [*map(at, x.inputs)], [*map(at, x.outputs)]
            )
            for x in [*unfolded, *network.layers]
        ]
        outputs = {name: at(tensor) for name, tensor in network.outputs.items()}
        tensors = [
            self._tensor(attrs.evolve(x.info, constant=False), None)
            if x in computed
            else self._tensor(x.info, initial.get(x, x.constant))
            for x in positions
        ]
        return NetworkRecord(tensors, inputs, fixed, states, layers, outputs)

    def _tensor(self, info: TensorInfo, constant: Constant | None) -> TensorRecord:
        if constant and constant.key not in self._blocks:
            size = info.dtype.itemsize
            words = np.asarray(constant.value).view(f"=u{size}").astype(f"<u{size}", copy=False)
            self._blocks[constant.key] = self._writer.add_block(words.tobytes())
        position = self.infos.setdefault(info, len(self.infos))
        return TensorRecord(position, self._blocks[constant.key] if constant else None)

    def _descriptor(self, descriptor: Descriptor) -> int:
        encoded = self.encode(descriptor)
        try:
            text = json.dumps(encoded)
        except TypeError as error:
            raise UnsupportedError(
                f"a field of {descriptor.kind} cannot be saved: {error}"
            ) from None
        return self.descriptors.setdefault(text, len(self.descriptors))
