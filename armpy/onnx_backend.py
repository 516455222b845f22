"""ONNX's backend interface, as `onnx.backend.test.BackendTest` and other tools expect it.

`backends` and `options` are those of `armpy.load`. Without them, the device "CPU" stands for any.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from armpy.errors import ArmpyError, BackendError, InputError, ModelError
from armpy.formats.onnx.versions import NEWEST_IR_VERSION, NEWEST_OPSETS
from armpy.runtime import Session, load


class BackendRep(base.BackendRep):
    """A loaded model, as `prepare` returns it.

    Attributes:
        session: The session that runs it.
    """

    def __init__(self, session: Session, outputs: Sequence[str]) -> None:
        self.session, self._outputs = session, outputs

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run the model.

        Args:
            inputs: Arrays or `TensorProto`s, as a list in the model's order or as a dict by name.
            **kwargs: Ignored.

        Returns:
            The outputs, which can be indexed by position and by name.

        Raises:
            InputError: The inputs do not fit the model.
        """
        if not isinstance(inputs, Mapping):
            inputs = _named(list(self.session.inputs), inputs)
        results = self.session.run({name: _array(value) for name, value in inputs.items()})
        outputs: Any = base.namedtupledict("Outputs", self._outputs)
        return outputs(*(results[name] for name in self._outputs))


class Backend(base.Backend):
    """armpy as an ONNX backend. The module has these methods as functions too."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether `prepare` accepts a device. Only "CPU" is accepted, and it stands for any.

        Args:
            device: ONNX's name for a device, such as "CPU" or "CUDA:1".
        """
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Load a model.

        Args:
            model: The model.
            device: It must be "CPU". Choose the real device with `backends` and `options`.
            **kwargs: `backends` and `options`, as for `armpy.load`. Any others are ignored.

        Raises:
            BackendError: The device is not "CPU", or a backend is unknown or unavailable.
            ModelError: The model is not a `ModelProto`, or is inconsistent.
            UnsupportedError: armpy or the backends cannot run some of its operators.
        """
        if not cls.supports_device(device):
            raise BackendError(f"the device is 'CPU', not {device!r}; choose with `backends`")
        if not isinstance(model, onnx.ModelProto):
            raise ModelError(f"the model is a ModelProto, not a {type(model).__name__}")
        session = load(model.SerializeToString(), kwargs.get("backends"), kwargs.get("options"))
        return BackendRep(session, [each.name for each in model.graph.output])

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether `prepare` succeeds, which this finds out by loading the model.

        Args:
            model: The model.
            device: As for `prepare`.
            **kwargs: As for `prepare`.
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
        """Run one node, and return its outputs.

        Args:
            node: The node.
            inputs: Its inputs, as for `BackendRep.run`.
            device: As for `prepare`.
            outputs_info: Each output's type and shape, for a node whose types ONNX cannot infer.
            **kwargs: Those of `prepare`, and `opset_version`, by default the newest that armpy
                reads.

        Raises:
            InputError: The inputs do not fit the node.
            ModelError: The node is invalid, or the types of its outputs cannot be inferred.
            UnsupportedError: armpy or the backends cannot run the node.

        Examples:
            >>> import onnx
            >>> node = onnx.helper.make_node("Relu", ["x"], ["y"])
            >>> armpy.onnx_backend.run_node(node, [np.float32([-1, 2])])["y"]
            array([0., 2.], dtype=float32)
        """
        if not isinstance(inputs, Mapping):
            inputs = _named(list(filter(None, node.input)), inputs)
        arrays = {name: _array(value) for name, value in inputs.items()}
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_value_info(name, x.dtype, x.shape) for name, x in arrays.items()],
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


def _array(value: Any) -> np.ndarray:
    is_proto = isinstance(value, onnx.TensorProto)
    try:
        array = onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)
        onnx.helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
    except (ValueError, TypeError) as error:
        raise InputError(f"an input is no tensor: {error}") from None
    return array


def _value_info(name: str, dtype: np.dtype, shape: Sequence[int]) -> onnx.ValueInfoProto:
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
