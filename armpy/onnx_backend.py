"""ONNX's backend interface, as `onnx.backend.test.BackendTest` and other ONNX tools expect it.

The module's functions are the methods of `Backend`. The only device name is "CPU", and it does not
choose where a model runs: the keywords `backends` and `options` do, as in `armpy.load`.

Examples:
    >>> import onnx
    >>> from armpy import onnx_backend
    >>> model = onnx.parser.parse_model(
    ...     '<ir_version: 10, opset_import: ["": 17]>'
    ...     "main (float[2] x) => (float[2] y) { y = Relu(x) }"
    ... )
    >>> prepared = onnx_backend.prepare(model, backends="CpuRef")
    >>> prepared.run([np.float32([-1, 2])])["y"]
    array([0., 2.], dtype=float32)
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from armpy.errors import ArmpyError, BackendError, InputError, ModelError
from armpy.formats.onnx.versions import NEWEST_IR_VERSION, NEWEST_OPSETS
from armpy.layers.control.values import SEQUENCE
from armpy.runtime import Session, load


class BackendRep(base.BackendRep):
    """A model that is ready to run, as `prepare` returns it.

    Args:
        session: The session that runs the model. It is kept as the attribute `session`.
        outputs: The names of the model's outputs, in order.
    """

    def __init__(self, session: Session, outputs: Sequence[str]) -> None:
        self.session, self._outputs = session, outputs

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run the model once.

        Args:
            inputs: Arrays or `TensorProto`s: a list in the model's order, a mapping by name, or
                the only input by itself. A sequence is a list, and an absent optional value None.
            **kwargs: Ignored.

        Returns:
            The outputs, in a tuple that can also be indexed by name.

        Raises:
            InputError: An input is missing, or does not fit the model.
        """
        specs = self.session.inputs
        if not isinstance(inputs, Mapping):
            inputs = _named(list(specs), inputs)
        lists = {name for name, spec in specs.items() if SEQUENCE in spec.containers}
        results = self.session.run({name: _value(x, name in lists) for name, x in inputs.items()})
        outputs: Any = base.namedtupledict("Outputs", self._outputs)
        return outputs(*(results[name] for name in self._outputs))


class Backend(base.Backend):
    """armpy as an ONNX backend."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether armpy accepts this ONNX device name.

        Args:
            device: A name such as "CPU", "CPU:0" or "CUDA". Only the CPU is accepted.
        """
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Load a model, to run it many times.

        Args:
            model: The model. It must hold its weights, and not refer to external data.
            device: Must be "CPU".
            **kwargs: `backends` and `options`, as in `armpy.load`.

        Raises:
            BackendError: The device is not "CPU", or a backend is not available.
            ModelError: The model is no `ModelProto`, or is inconsistent.
            UnsupportedError: The model needs something that armpy lacks.
        """
        if not cls.supports_device(device):
            raise BackendError(f"the device is 'CPU', not {device!r}; choose with `backends`")
        if not isinstance(model, onnx.ModelProto):
            raise ModelError(f"the model is a ModelProto, not a {type(model).__name__}")
        session = load(model.SerializeToString(), kwargs.get("backends"), kwargs.get("options"))
        return BackendRep(session, [each.name for each in model.graph.output])

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether `prepare` accepts the model.

        Args:
            model: The model.
            device: The device's name.
            **kwargs: `backends` and `options`, as in `armpy.load`.
        """
        try:
            cls.prepare(model, device, **kwargs).session.close()
        except ArmpyError:
            return False
        return True

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        """Load a model, run it once, and return its outputs.

        Args:
            model: The model.
            inputs: Its inputs, as for `BackendRep.run`.
            device: As for `prepare`.
            **kwargs: As for `prepare`.

        Raises:
            ArmpyError: Loading or running fails, as for `prepare` and `BackendRep.run`.
        """
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run a single node.

        Args:
            node: The node.
            inputs: Its inputs, in order or by name. Omitted inputs are left out. A list of arrays
                is a sequence.
            device: Must be "CPU".
            outputs_info: The type and shape of each output. It is needed only where ONNX cannot
                infer the types.
            **kwargs: `backends` and `options`, as in `armpy.load`, and `opset_version`, whose
                default is the newest opset that armpy can read.

        Returns:
            The outputs, in a tuple that can also be indexed by name.

        Raises:
            InputError: The inputs do not fit the node.
            ModelError: The node is inconsistent, or the types of its outputs are unknown.
            UnsupportedError: armpy lacks the operator or one of its attributes.

        Examples:
            >>> import onnx
            >>> from armpy import onnx_backend
            >>> node = onnx.helper.make_node("Add", ["a", "b"], ["sum"])
            >>> onnx_backend.run_node(node, [np.int32([1, 2]), np.int32([10, 20])])[0]
            array([11, 22], dtype=int32)
        """
        if not isinstance(inputs, Mapping):
            inputs = _named(list(filter(None, node.input)), inputs)
        arrays = {name: _value(value, _is_sequence(value)) for name, value in inputs.items()}
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_declared(name, x) for name, x in arrays.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        for output, (dtype, shape) in zip(graph.output, outputs_info or (), strict=False):
            output.CopyFrom(_value_info(output.name, dtype, shape))
        newest = min(NEWEST_OPSETS[""], onnx.defs.onnx_opset_version())
        opsets = {node.domain: 1, "": kwargs.get("opset_version", newest)}
        model = onnx.helper.make_model(
            graph,
            ir_version=min(NEWEST_IR_VERSION, onnx.IR_VERSION),
            opset_imports=[onnx.helper.make_opsetid(*each) for each in opsets.items()],
        )
        try:
            model = onnx.shape_inference.infer_shapes(model)
        except onnx.shape_inference.InferenceError as error:
            raise ModelError(str(error)) from None
        if not all(each.type.WhichOneof("value") for each in model.graph.output):
            raise ModelError(
                f"ONNX cannot infer the types that this {node.op_type} gives; pass `outputs_info`"
            )
        return cls.prepare(model, device, **kwargs).run(arrays)


def _named(names: list[str], inputs: Any) -> dict[str, Any]:
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InputError(f"the inputs are {names}, but {len(values)} are given")
    return dict(zip(names, values, strict=True))


def _is_sequence(value: Any) -> bool:
    """For a node, whose inputs have no declared types. A list of numbers is one tensor."""
    is_list = (
        isinstance(value, list) and value and isinstance(value[0], np.ndarray | onnx.TensorProto)
    )
    return bool(is_list) or isinstance(value, onnx.SequenceProto)


def _value(value: Any, is_sequence: bool) -> Any:
    if isinstance(value, onnx.OptionalProto):
        value = onnx.numpy_helper.to_optional(value)
    if isinstance(value, onnx.SequenceProto):
        value = onnx.numpy_helper.to_list(value)
    if is_sequence and isinstance(value, list | tuple):
        return [*map(_array, value)]
    return None if value is None else _array(value)


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, np.ndarray):
        return _value_info(name, value.dtype, value.shape)
    if not value:
        raise InputError(f"input {name!r} holds no tensor, so its type is unknown")
    item = _value_info(name, value[0].dtype, None).type
    return onnx.helper.make_value_info(name, onnx.helper.make_sequence_type_proto(item))


def _array(value: Any) -> np.ndarray:
    is_proto = isinstance(value, onnx.TensorProto)
    try:
        array = onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)
        onnx.helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
    except (ValueError, TypeError) as error:
        raise InputError(f"an input is no tensor: {error}") from None
    return array


def _value_info(name: str, dtype: np.dtype, shape: Sequence[int] | None) -> onnx.ValueInfoProto:
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype).newbyteorder("="))
    return onnx.helper.make_tensor_value_info(name, code, shape)


__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
