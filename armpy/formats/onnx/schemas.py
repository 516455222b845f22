"""What ONNX itself says of an operator: its inputs, attributes, types and defining function."""

from __future__ import annotations

import functools
from collections.abc import Container, Mapping, Sequence
from typing import Any

import onnx

from armpy.errors import ModelError
from armpy.formats.onnx.tensors import TYPE_CODES, TYPE_NAMES
from armpy.sizes import example, pinned, sizes_in
from armpy.tensor import DataType, TensorInfo


class Schema:
    def __init__(self, schema: Any, opset: int) -> None:
        """`schema` is an `onnx.defs.OpSchema`, whose type stubs lack its functions."""
        self._schema, self._attributes = schema, schema.attributes
        self._inputs = schema.inputs
        self._types = [
            [dtype for dtype, name in TYPE_NAMES.items() if f"tensor({name})" in allowed]
            for allowed in (each.types for each in self._inputs)
        ]
        self.is_typed_function = schema.has_context_dependent_function
        versions = (
            schema.context_dependent_function_opset_versions
            if self.is_typed_function
            else schema.function_opset_versions
        )
        # A body may be written only in a later opset than that of the operator that it defines.
        earlier = [version for version in versions if version <= opset]
        self._function_opset = max(earlier) if earlier else min(versions, default=None)
        self.is_function = self._function_opset is not None

    def check_node(self, node: onnx.NodeProto) -> None:
        schema = self._schema
        for what, count, fewest, most in (
            ("inputs", len(node.input), schema.min_input, schema.max_input),
            ("outputs", len(node.output), schema.min_output, schema.max_output),
        ):
            if not fewest <= count <= most:
                bound = f"at least {fewest}" if count < fewest else f"at most {most}"
                raise ModelError(f"it has {count} {what}, but takes {bound}")
        given = {each.name: each.type for each in node.attribute}
        for name, declared in self._attributes.items():
            if name not in given and declared.required:
                raise ModelError(f"attribute {name!r} is missing")
            if name in given and given[name] != int(declared.type):
                raise ModelError(f"attribute {name!r} must be of type {declared.type.name.lower()}")

    def has_attribute(self, name: str) -> bool:
        return name in self._attributes

    def default_attributes(self) -> Mapping[str, onnx.AttributeProto]:
        defaults = {name: each.default_value for name, each in self._attributes.items()}
        return {name: value for name, value in defaults.items() if value.type}

    def check_inputs(self, inputs: Sequence[TensorInfo | None], lists: Container[int]) -> None:
        """Check the inputs' types. `lists` holds the positions of those that are sequences."""
        bound: dict[str, DataType] = {}
        for given, info in enumerate(inputs):
            position = min(given, len(self._inputs) - 1)
            declared = self._inputs[position]
            if given in lists:
                if not any(each.startswith("seq(") for each in declared.types):
                    raise ModelError(f"input {declared.name} cannot be a sequence")
            elif info is None:
                if declared.option != onnx.defs.OpSchema.FormalParameterOption.Optional:
                    raise ModelError(f"input {declared.name} is missing")
            elif info.dtype not in self._types[position]:
                raise ModelError(f"input {declared.name} cannot be {info.dtype} in this opset")
            elif declared.is_homogeneous:
                expected = bound.setdefault(declared.type_str, info.dtype)
                if info.dtype is not expected:
                    raise ModelError(f"input {declared.name} is {info.dtype}, not {expected}")

    def likely_types(self, inputs: Sequence[str]) -> list[DataType | None]:
        """Types that a node with these inputs may have, for use before the real ones are known."""
        likely = [
            DataType.FLOAT32 if DataType.FLOAT32 in types else next(iter(types), None)
            for types in self._types
        ]
        return [likely[min(i, len(likely) - 1)] if name else None for i, name in enumerate(inputs)]

    def function(self, node: bytes, types: Sequence[onnx.TypeProto] = ()) -> onnx.FunctionProto:
        """The body for a serialised node. It is empty if ONNX defines none for these types."""
        if not self.is_typed_function:
            body = self._schema.get_function_with_opset_version(self._function_opset)
            return onnx.FunctionProto.FromString(body)
        try:
            body = self._schema.get_context_dependent_function_with_opset_version(
                self._function_opset, node, [each.SerializeToString() for each in types]
            )
        except (ValueError, RuntimeError, IndexError) as error:
            raise ModelError(str(error)) from None
        return onnx.FunctionProto.FromString(body)

    def function_for(self, node: bytes, inputs: Sequence[TensorInfo | None]) -> bytes:
        """The serialised body for these inputs. A free size that changes the body is pinned."""

        def body(unknown: Container[int]) -> bytes:
            types = [
                type_proto(x.dtype, [None if n in unknown else example(n) for n in x.shape])
                if x
                else type_proto(None)
                for x in inputs
            ]
            return self.function(node, types).SerializeToString()

        def changes_nothing(unknown: Container[int]) -> bool:
            try:
                return body(unknown) == known
            except ModelError:
                return False

        known, free = body(set()), dict.fromkeys(sizes_in(inputs))
        if free and not changes_nothing(free):
            spared = {size for size in free if changes_nothing({size})}
            spared = spared if changes_nothing(spared) else set()
            pinned([size for size in free if size not in spared])
        return known


def type_proto(dtype: DataType | None, shape: Sequence[int | None] | None = None) -> onnx.TypeProto:
    return (
        onnx.helper.make_tensor_type_proto(TYPE_CODES[dtype], shape) if dtype else onnx.TypeProto()
    )


@functools.lru_cache(maxsize=1024)
def find_schema(domain: str, name: str, opset: int) -> Schema | None:
    if not 0 < opset < 2**31 or not onnx.defs.has(name, opset, domain):
        return None
    return Schema(onnx.defs.get_schema(name, opset, domain), opset)
