"""The declared type of a value: a tensor, a sequence of them, or an optional one of either."""

from __future__ import annotations

import attrs
import onnx

from armpy.errors import ArmpyError, ModelError, UnsupportedError
from armpy.formats.model import TensorSpec
from armpy.formats.onnx.registration import TensorList
from armpy.formats.onnx.subgraphs import as_value
from armpy.formats.onnx.tensors import read_spec
from armpy.layers.control.sequences import contained_as
from armpy.layers.control.values import (
    NESTINGS,
    OPTIONAL,
    SEQUENCE,
    Container,
    Value,
    containers_of,
    tensor_of,
)
from armpy.network import Network, Tensor

_CONTAINERS = {"optional_type": OPTIONAL, "sequence_type": SEQUENCE}


def read_type(name: str, declared: onnx.TypeProto) -> TensorSpec:
    containers = []
    while (field := declared.WhichOneof("value")) in _CONTAINERS:
        containers.append(_CONTAINERS[field])
        declared = getattr(declared, field).elem_type
    if tuple(containers) not in NESTINGS:
        raise UnsupportedError(f"type {' of '.join(containers)}")
    spec = read_spec(onnx.ValueInfoProto(name=name, type=declared))
    return attrs.evolve(spec, containers=tuple(containers))


def declared_spec(value: onnx.ValueInfoProto) -> TensorSpec | None:
    """The type of a subgraph's output, which a file need not declare."""
    try:
        return read_type(value.name, value.type)
    except ArmpyError:
        return None


def as_input(tensor: Tensor, spec: TensorSpec) -> Value:
    """The value that an input of the network stands for."""
    if not spec.containers:
        return tensor
    free = tensor.network.sizes
    named = {name: size.example for name, size in zip(free.names, free.variables, strict=True)}
    likely = tuple(x if isinstance(x, int) else named.get(x, 1) for x in spec.shape or ())
    return Container(tensor, spec.containers, None if spec.shape is None else likely)


def as_output(network: Network, name: str, result: Value | TensorList, spec: TensorSpec) -> Tensor:
    """The tensor that stands for a result of the declared type. Either may be optional."""
    value = as_value(network, result)
    is_sequence = SEQUENCE in containers_of(value)
    if value.dtype is not spec.dtype or is_sequence != (SEQUENCE in spec.containers):
        raise ModelError(f"output {name!r} is declared {spec}, not {value}")
    with network.named(name):
        return tensor_of(contained_as(value, spec.containers))
