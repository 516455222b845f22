"""What the attention operators share: dividing tensors into heads, and joining them again."""

from __future__ import annotations

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.formats.common.arguments import require, require_rank
from armpy.formats.onnx.registration import Ints
from armpy.network import Tensor

#: An input that may be omitted.
Maybe = Tensor | None


def refuse(**inputs: Maybe) -> None:
    """Name those of these inputs that are given as unsupported."""
    if given := [name for name, each in inputs.items() if each is not None]:
        raise UnsupportedError(f"it cannot take {', '.join(given)}")


def in_heads(x: Tensor, heads: int) -> Tensor:
    """Reshape (batch, positions, width) to (batch, positions, heads, size)."""
    require_rank(x, 3)
    batch, length, width = x.shape
    fits = heads > 0 and width > 0 and width % heads == 0
    require(fits, f"{x.info} does not hold {heads} heads")
    return x.reshape(batch, length, heads, width // heads)


def side_by_side(x: Tensor) -> Tensor:
    """The reverse of `in_heads`."""
    batch, length, heads, size = x.shape
    return x.reshape(batch, length, heads * size)


def swapped(x: Tensor) -> Tensor:
    """Move the heads in front of the positions, or back."""
    return x.transpose(0, 2, 1, 3)


def split(x: Tensor, sizes: Ints, axis: int = -1) -> list[Tensor]:
    return x.network.add_layer(layers.SplitDescriptor(tuple(sizes), axis), x)


def after(past: Maybe, new: Tensor) -> Tensor:
    """A cache with new rows at its end. Both have their heads first."""
    return new if past is None else past.apply(layers.ConcatDescriptor(2), new)
