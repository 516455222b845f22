"""Saves a model's networks."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np
import numpy.typing as npt

from armpy.errors import InputError, LifecycleError, UnsupportedError, reporting_memory
from armpy.files import Source
from armpy.formats.model import DECIDING_INPUT_SIZE, Model, Request, TensorSpec
from armpy.formats.reading import ModelSource, read_model
from armpy.formats.saved.container import Block, Writer, writing
from armpy.formats.saved.encoding import encoder
from armpy.formats.saved.records import LayerRecord, Manifest, NetworkRecord, TensorRecord
from armpy.formats.saved.unfolding import UnfoldingNetwork
from armpy.layers import Descriptor
from armpy.network import Constant, NotConstantError, Tensor
from armpy.tensor import Array, Shape, TensorInfo

_progress = logging.getLogger("armpy.progress")


def convert(
    source: ModelSource,
    path: str | os.PathLike[str],
    shapes: Iterable[Mapping[str, Sequence[int]]] = (),
    values: Mapping[str, npt.ArrayLike] | None = None,
) -> list[dict[str, Shape]]:
    """Save a model without running it, and return the input shapes of each saved network.

    Each of `shapes` gives one network, and names the inputs that have free sizes. `values` fixes
    the inputs that decide a shape or a branch. Without either, a .armpy file keeps all it has.
    """
    model, shapes = read_model(source), list(shapes)
    requests = model.saved_requests
    if shapes or values or not requests:
        requests = [_request(model, each, values or {}) for each in shapes or [{}]]
    try:
        _write(model, requests, path)
    except NotConstantError as error:
        small = [n for n, x in error.tensor.network.inputs.items() if x.size <= DECIDING_INPUT_SIZE]
        hint = f"; give the value of the input that decides it, among {small}" if small else ""
        raise UnsupportedError(f"{error}{hint}") from None
    return [dict(request.shapes) for request in requests]


def save_model(
    model: Model,
    planned: Sequence[Request],
    path: str | os.PathLike[str],
    also_read: Sequence[Source] = (),
) -> None:
    """Save what a session has planned, or all that its model was saved for, which includes that."""
    requests = model.saved_requests or planned
    if not requests:
        raise LifecycleError(
            "there is no network to save yet, because it depends on the inputs; "
            "run the session once on each shape first"
        )
    _write(model, requests, path, also_read)


def _request(
    model: Model, shapes: Mapping[str, Sequence[int]], values: Mapping[str, npt.ArrayLike]
) -> Request:
    specs = {**model.inputs, **model.optional_inputs}

    def resolved(name: str) -> str:
        found = model.own_name(name)
        if found is None:
            raise InputError(f"the model has no input {name!r}; its inputs are {list(specs)}")
        return found

    fixed = {resolved(n): _fixed_value(n, specs[resolved(n)], x) for n, x in values.items()}
    given = {resolved(name): TensorInfo(shape).shape for name, shape in shapes.items()}
    given |= {name: value.shape for name, value in fixed.items()}
    found = dict.fromkeys(model.inputs) | model.complete_shapes(given)
    checked = {}
    for name, shape in found.items():
        if shape is None:
            raise InputError(f"input {name!r} is {specs[name]}, with free sizes; give its shape")
        if not specs[name].admits(shape):
            raise InputError(f"input {name!r} is {specs[name]}, so its shape cannot be {shape}")
        checked[name] = shape
    return Request(checked, fixed)


def _fixed_value(name: str, spec: TensorSpec, value: npt.ArrayLike) -> Array:
    try:
        array = np.array(value, spec.dtype.numpy)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"input {name!r} is {spec}: {error}") from None
    if not spec.dtype.is_float and not np.array_equal(array, value):
        raise InputError(f"input {name!r} is {spec}, which cannot hold {value!r}")
    if array.size > DECIDING_INPUT_SIZE:
        raise InputError(f"input {name!r} has over {DECIDING_INPUT_SIZE} values to fix")
    return array


@reporting_memory()
def _write(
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
            networks.append(tables.record(network, model.build_request(network, request)))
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
        #: By their text, because 0.0 equals -0.0.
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
