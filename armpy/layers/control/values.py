"""What control flow passes around: tensors, and sequences and optional values of them."""

from __future__ import annotations

import attrs

from armpy.network import Tensor
from armpy.tensor import DataType, Shape

SEQUENCE, OPTIONAL = "sequence", "optional"
#: What a tensor lies in, outermost first. A bare tensor has none.
Containers = tuple[str, ...]
NESTINGS: tuple[Containers, ...] = ((), (SEQUENCE,), (OPTIONAL,), (OPTIONAL, SEQUENCE))


@attrs.frozen(eq=False)
class Container:
    """A sequence, or an optional value, whose content only a run knows.

    Both are lists, an optional value being one of at most one item. In the network, a vector with
    the list's length and its tensors' type stands for it. Only driven layers may read that vector.
    """

    tensor: Tensor
    containers: Containers
    #: The likely shape of the tensors in it, if anything is known of them.
    item_shape: Shape | None = None

    @property
    def length(self) -> int:
        return self.tensor.shape[0]

    @property
    def dtype(self) -> DataType:
        return self.tensor.dtype

    def __str__(self) -> str:
        return describe(self.dtype, self.containers)


Value = Tensor | Container


def tensor_of(value: Value) -> Tensor:
    return value.tensor if isinstance(value, Container) else value


def containers_of(value: object) -> Containers:
    return getattr(value, "containers", ())


def describe(dtype: DataType, containers: Containers) -> str:
    """A type as messages name it, such as "optional sequence of float32"."""
    return "".join("optional " if x == OPTIONAL else "sequence of " for x in containers) + dtype
