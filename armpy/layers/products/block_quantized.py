"""The layers that read a block-quantised matrix: a product with it, and a gather of its rows."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.gather import GatherDescriptor
from armpy.network.primitives.matmul import BatchMatMulDescriptor
from armpy.tensor import DataType, TensorInfo

#: A block of activations with a smaller peak is rounded to zeros, as `127 / peak` would overflow.
SMALLEST_PEAK = 2.0**-120


@attrs.frozen
class BlockQuantizedDescriptor(Descriptor):
    """A layer that reads a block-quantised matrix: its codes, its scales and any zero points."""

    bits: int = 4
    block_size: int = 32

    def validate(self) -> None:
        if self.bits not in (2, 4, 8):
            raise self.error(f"weights have 2, 4 or 8 bits, not {self.bits}")
        if self.block_size < 1:
            raise self.error(f"the block size must be positive, not {self.block_size}")

    @property
    def middle_code(self) -> int:
        """The zero point of a matrix that has none of its own."""
        return 1 << (self.bits - 1)

    def bytes_for(self, count: int) -> int:
        """The bytes that so many packed numbers take."""
        return (count * self.bits + 7) // 8

    def check_matrix(self, matrix: Infos, depth: int) -> None:
        """Check the codes, the scales and any zero points of a matrix with rows of `depth`."""
        codes, scales, *zero_points = matrix
        blocks = (depth + self.block_size - 1) // self.block_size
        block_bytes = self.bytes_for(self.block_size)
        if codes.dtype is not DataType.UINT8 or codes.shape[1:] != (blocks, block_bytes):
            raise self.error(
                f"rows of {depth} weights need uint8 codes of shape "
                f"(rows, {blocks}, {block_bytes}), not {codes}"
            )
        per_block = (codes.shape[0], blocks)
        if not _is_plain_float(scales) or scales.shape != per_block:
            raise self.error(f"the scales are floats of shape {per_block}, not {scales}")
        packed = (codes.shape[0], self.bytes_for(blocks))
        for info in zero_points:
            if not (
                (info.dtype is DataType.UINT8 and info.shape == packed)
                or (_is_plain_float(info) and info.shape == per_block)
            ):
                raise self.error(
                    f"the zero points are uint8 of shape {packed} or floats of shape "
                    f"{per_block}, not {info}"
                )
        if any(info.quantization for info in matrix):
            raise self.error("the codes and zero points must have no quantisation of their own")

    def real_weights(self, matrix: Sequence[Tensor], depth: int) -> Tensor:
        """The float32 rows that the codes stand for. The rows may lie along any leading axes."""
        codes, scales, *zero_points = matrix
        *rows, blocks = scales.shape
        steps = self.unpacked(codes, self.block_size).cast(DataType.FLOAT32)
        if zero_points and zero_points[0].dtype is DataType.UINT8:
            zero_points = [self.unpacked(zero_points[0], blocks)]
        if zero_points:
            steps = steps - zero_points[0].cast(DataType.FLOAT32).reshape(*rows, blocks, 1)
        else:
            steps = steps - np.float32(self.middle_code)
        weights = steps * scales.cast(DataType.FLOAT32).reshape(*rows, blocks, 1)
        return weights.reshape(*rows, blocks * self.block_size)[..., :depth]

    def unpacked(self, packed: Tensor, count: int) -> Tensor:
        """The first `count` numbers that the bytes along the last axis hold, in a byte each."""
        *leading, size = packed.shape
        shifts, mask = np.arange(0, 8, self.bits, dtype=np.uint8), np.uint8(2**self.bits - 1)
        numbers = packed.reshape(*leading, size, 1).map(
            lambda byte, by: (byte >> by) & mask, shifts
        )
        return numbers.reshape(*leading, size * len(shifts))[..., :count]


@attrs.frozen
class BlockQuantizedMatMulDescriptor(BlockQuantizedDescriptor):
    """Multiplies rows of floats by the transpose of a matrix of 2-, 4- or 8-bit weights.

    Each of the matrix's rows is cut into blocks of `block_size` weights, and the last block may be
    short. A weight is `(code - zero_point) * scale`, with the scale and zero point of its block.
    Packed numbers fill each byte from its lowest bits. This is the layout of ONNX Runtime's
    MatMulNBits. The inputs are:

    - `x`: floats of up to 32 bits, (..., depth).
    - The codes: uint8, (units, blocks, bytes of a full block).
    - The scales: floats, (units, blocks).
    - Optionally the zero points: packed like the codes, as uint8 (units, bytes), or floats (units,
      blocks). By default they are `2 ** (bits - 1)`.
    - Optionally a bias: floats, (units,).

    The output is (..., units), of the type of `x`. The sums are taken in float32.

    Attributes:
        bits: The width of a code: 2, 4 or 8.
        block_size: How many neighbouring weights share a scale.
        round_activations: Allows a backend to round `x` to 8 bits, which is faster, but does not
            oblige it to. In a block whose largest magnitude is `peak`, each value then becomes
            `round(x * (127 / peak)) * (peak / 127)`, in float32 and with ties to even. A block with
            a peak below `2 ** -120` counts as zeros, and one that is not finite makes its row NaN.

    Raises:
        InvalidLayerError: If the bits or the block size are not valid, or an input has another
            shape or type than those above.

    Examples:
        >>> x = np.float32([1, 10])
        >>> codes, scales = np.uint8([[[0xB9]]]), np.float32([[0.5]])  # the weights are 0.5 and 1.5
        >>> layer = armpy.layers.BlockQuantizedMatMulDescriptor(bits=4, block_size=2)
        >>> armpy.run_layer(layer, x, codes, scales, backend="CpuRef").tolist()
        [15.5]
    """

    input_counts = (3, 5)

    round_activations: bool = False

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, *matrix = inputs
        if not _is_plain_float(x) or x.rank < 1:
            raise self.error(f"it multiplies rows of floats of up to 32 bits, not {x}")
        bias = matrix.pop() if self.has_bias(inputs) else None
        self.check_matrix(matrix, x.shape[-1])
        units = matrix[0].shape[0]
        if bias and (not _is_plain_float(bias) or bias.shape != (units,)):
            raise self.error(f"the bias is floats of shape ({units},), not {bias}")
        return [x.with_shape((*x.shape[:-1], units))]

    def has_bias(self, inputs: Infos | Sequence[Tensor]) -> bool:
        """Whether the last input is a bias. A fourth and last one is that if it is a vector."""
        return len(inputs) == 5 or (len(inputs) == 4 and inputs[3].rank == 1)

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        x, codes = inputs[:2]
        return x.dtype is DataType.FLOAT32 and not self.has_bias(inputs) and bool(codes.size)

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, *matrix = inputs
        if self.has_bias(inputs):
            bias = matrix.pop().cast(DataType.FLOAT32)
            return [(x.decoded().apply(self, *matrix) + bias).cast(x.dtype)]
        if x.dtype.is_half:
            return [x.decoded().apply(self, *matrix).cast(x.dtype)]
        weights = self.real_weights(matrix, x.shape[-1])
        rows = x.reshape(1, x.size) if x.rank == 1 else x
        product = rows.apply(BatchMatMulDescriptor(transpose_y=True), weights)
        return [product.reshape(*outputs[0].shape)]


@attrs.frozen
class BlockQuantizedGatherDescriptor(BlockQuantizedDescriptor):
    """Picks rows of a block-quantised matrix, and gives their real values: an embedding's look-up.

    The inputs are integer indices, and then the codes, the scales and optionally the zero points,
    as for `BlockQuantizedMatMulDescriptor`. A negative index counts from the end. The output has
    the indices' shape followed by `depth`, and the type of the scales.

    Attributes:
        bits: The width of a code: 2, 4 or 8.
        block_size: How many neighbouring weights share a scale.
        depth: The number of weights in a row. By default the last block is full.

    Raises:
        InvalidLayerError: If the fields are not valid, the indices are not integers, or the matrix
            has the wrong shapes or types, or no rows.
        InputError: If an index is out of range. It is raised when the result is read.

    Examples:
        >>> codes, scales = np.uint8([[[0xB9]], [[0x07]]]), np.float32([[0.5], [2]])
        >>> layer = armpy.layers.BlockQuantizedGatherDescriptor(bits=4, block_size=2)
        >>> armpy.run_layer(layer, np.int32([1, 0]), codes, scales, backend="CpuRef").tolist()
        [[-2.0, -16.0], [0.5, 1.5]]
    """

    input_counts = (3, 4)

    depth: int | None = None

    def validate(self) -> None:
        super().validate()
        if self.depth is not None and self.depth < 0:
            raise self.error(f"the depth cannot be {self.depth}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        indices, codes, scales = inputs[:3]
        if codes.rank != 3:
            raise self.error(f"the codes have shape (rows, blocks, bytes), not {codes}")
        depth = codes.shape[1] * self.block_size if self.depth is None else self.depth
        self.check_matrix(inputs[1:], depth)
        if not indices.dtype.is_integer:
            raise self.error(f"indices are integers, not {indices.dtype}")
        if not codes.shape[0]:
            raise self.error("the matrix has no rows, so every index is out of range")
        return [scales.with_shape((*indices.shape, depth))]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        return bool(inputs[1].size)

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        indices, *matrix = inputs
        rows = [each.apply(GatherDescriptor(), indices) for each in matrix]
        return [self.real_weights(rows, outputs[0].shape[-1]).cast(outputs[0].dtype)]


def _is_plain_float(info: TensorInfo) -> bool:
    return info.dtype is DataType.FLOAT32 or info.dtype.is_half
