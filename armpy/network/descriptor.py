"""The base of all layer descriptors."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import attrs

from armpy.errors import InvalidLayerError
from armpy.network.descriptor_fields import field_coercions
from armpy.tensor import Shape, TensorInfo

Infos = Sequence[TensorInfo]
#: Tensors of a network. Their class is built on this module, which therefore cannot name it.
Tensors = Sequence[Any]


@attrs.frozen
class Descriptor:
    """Says what a layer does, apart from the tensors that it does it to.

    A subclass is a frozen attrs class that overrides `infer`. If it also overrides `expand`, the
    layer runs on every backend that supports the layers that it expands to.
    """

    #: The fewest and the most inputs; None is no limit.
    input_counts: ClassVar[tuple[int, int | None]] = (1, 1)

    def __attrs_post_init__(self) -> None:
        for name, coerce in field_coercions(type(self)):  # type: ignore[arg-type]
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, coerce(value))
            except (TypeError, ValueError) as error:
                raise self.error(f"{name} cannot be {value!r}: {error}") from None
        self.validate()

    @property
    def kind(self) -> str:
        """The layer's name in messages and tables, such as "Convolution2d"."""
        return type(self).__name__.removesuffix("Descriptor")

    def validate(self) -> None:
        """Raise `self.error(...)` if the fields make no sense whatever the inputs."""

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        """Describe the outputs, or raise `self.error(...)` if the inputs do not fit."""
        raise NotImplementedError

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        """Whether this is the plain form of the layer, which `expand` leaves to a workload.

        The other forms (another layout, a bias, quantised or 16-bit values) expand to it, so a
        backend that implements the plain form gets them all.
        """
        return True

    def expand(self, inputs: Tensors, outputs: Infos) -> Tensors | None:
        """Build the outputs from simpler layers, or return None where there are none."""
        return expansion(self, inputs, outputs)

    def generate(self, network: Any, outputs: Infos) -> Tensors | None:
        """`expand` for a layer that has no inputs."""
        return None

    def resolve_outputs(self, inputs: Infos, given: Infos | None = None) -> list[TensorInfo]:
        """Check the inputs, and the outputs if they are `given`; return the outputs.

        Given outputs choose their own quantisation, which cannot be inferred.
        """
        fewest, most = self.input_counts
        if len(inputs) < fewest or (most is not None and len(inputs) > most):
            wanted = fewest if fewest == most else f"{fewest} to {most or 'any number of'}"
            raise self.error(f"it takes {wanted} inputs, not {len(inputs)}")
        inferred = self.infer(inputs)
        if given is None:
            return inferred
        if len(given) != len(inferred):
            raise self.error(f"it has {len(inferred)} outputs, not {len(given)}")
        for position, (actual, expected) in enumerate(zip(given, inferred, strict=True)):
            if not isinstance(actual, TensorInfo):
                raise self.error(f"output {position} is described by a TensorInfo, not {actual!r}")
            if actual.shape != expected.shape or not self.can_store(expected, actual):
                raise self.error(f"output {position} is {actual}, but these inputs give {expected}")
        return list(given)

    def can_store(self, inferred: TensorInfo, given: TensorInfo) -> bool:
        """Whether the layer can write an output of the given type in place of the inferred one."""
        return given.dtype is inferred.dtype

    def error(self, problem: str) -> InvalidLayerError:
        return InvalidLayerError(f"{self.kind}: {problem}")

    def axis_of(self, axis: int, rank: int) -> int:
        """Check an axis, which may count from the end, and return it counted from the start."""
        if not -rank <= axis < rank:
            raise self.error(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def axes_of(self, axes: Iterable[int] | None, rank: int) -> tuple[int, ...]:
        """Like `axis_of` for several distinct axes, kept in order. None means all."""
        found = tuple(self.axis_of(axis, rank) for axis in (range(rank) if axes is None else axes))
        if len(set(found)) != len(found):
            raise self.error(f"an axis is listed twice in {found}")
        return found

    def broadcast(self, *shapes: Shape) -> Shape:
        """The shape that these broadcast to, by NumPy's rule."""
        rank = max(map(len, shapes), default=0)
        result = [1] * rank
        for shape in shapes:
            for axis, size in enumerate(shape, rank - len(shape)):
                if result[axis] == 1:
                    result[axis] = size
                elif size not in (1, result[axis]):
                    raise self.error(f"shapes {' and '.join(map(str, shapes))} do not broadcast")
        return tuple(result)


@attrs.frozen
class RealTypedDescriptor(Descriptor):
    """The type rules of a layer on real numbers: quantised inputs may give any quantised output."""

    def can_store(self, inferred: TensorInfo, given: TensorInfo) -> bool:
        if inferred.quantization or given.quantization:
            return bool(inferred.quantization and given.quantization)
        return given.dtype is inferred.dtype

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        return not any(info.quantization or info.dtype.is_half for info in inputs)

    def require_real(self, *inputs: TensorInfo) -> None:
        """Refuse inputs that are not all quantised, or all of one floating type."""
        quantised = all(info.quantization for info in inputs)
        if not quantised and not all(
            info.dtype.is_float and info.dtype is inputs[0].dtype for info in inputs
        ):
            found = ", ".join(map(str, inputs))
            raise self.error(f"it takes one floating type or quantised tensors, not {found}")


@functools.singledispatch
def expansion(layer: Descriptor, inputs: Tensors, outputs: Infos) -> Tensors | None:
    """The expansion of a layer that does not override `expand`.

    A primitive lies below the layers that it expands to, so `armpy.layers` registers it here.
    """
    return None
