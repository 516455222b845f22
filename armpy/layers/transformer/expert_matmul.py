"""The ExpertMatMul layer: the product at the heart of a mixture of experts."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers.products.block_quantized import BlockQuantizedDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.matmul import BatchMatMulDescriptor
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class ExpertMatMulDescriptor(Descriptor):
    """Multiplies each token by the transposed matrices of the experts that were picked for it.

    The first inputs are `x`, of shape (tokens, 1 or picks, depth), and the picks, as int32 of shape
    (tokens, picks). A negative pick counts from the end. The matrices follow:

    - Without `bits`, as floats of shape (experts, units, depth).
    - With `bits`, as for `BlockQuantizedMatMulDescriptor` with an axis of experts in front: uint8
      codes (experts, units, blocks, bytes), scales (experts, units, blocks), and optionally zero
      points like the scales. Each block is full, and takes whole bytes.

    No float has over 32 bits. The output is (tokens, picks, units), of the type of `x`. The
    matrices of the other experts are not read.

    Attributes:
        bits: The width of a code: 2, 4 or 8. None means that the weights are floats.
        block_size: How many neighbouring codes share a scale.

    Raises:
        InvalidLayerError: If a field is not valid, or an input has another shape or type.
        InputError: If a pick is out of range. It is raised when the result is read.

    Examples:
        >>> x, picks = np.float32([[[1, 10]]]), np.int32([[2, 0]])
        >>> matrices = np.float32([[[1, 2]], [[3, 4]], [[5, 6]]])
        >>> armpy.run_layer(armpy.layers.ExpertMatMulDescriptor(), x, picks, matrices).tolist()
        [[[65.0], [21.0]]]
    """

    input_counts = (3, 5)

    bits: int | None = None
    block_size: int = 32

    def validate(self) -> None:
        if self.bits not in (None, 2, 4, 8):
            raise self.error(f"weights have 2, 4 or 8 bits, not {self.bits}")
        if self.bits and (self.block_size < 1 or self.block_size * self.bits % 8):
            raise self.error(f"a block of {self.block_size} codes does not fill whole bytes")

    @property
    def blocks(self) -> BlockQuantizedDescriptor | None:
        """The layout of each expert's codes, or None for floats."""
        return BlockQuantizedDescriptor(self.bits, self.block_size) if self.bits else None

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, picks, weights, *factors = inputs
        if picks.dtype is not DataType.INT32 or picks.rank != 2 or picks.quantization:
            raise self.error(f"the picks are int32 of shape (tokens, picks), not {picks}")
        if x.rank != 3 or x.shape[0] != picks.shape[0] or x.shape[1] not in (1, picks.shape[1]):
            raise self.error(f"{x} is not one row for each token or each pick of {picks}")
        if len(factors) not in ((1, 2) if self.bits else (0,)):
            raise self.error("codes need scales, and float weights take none")
        for each in (x, *(factors or [weights])):
            if each.dtype is not DataType.FLOAT32 and not each.dtype.is_half:
                raise self.error(f"it takes floats of up to 32 bits, not {each}")
        depth = x.shape[2]
        row: tuple[int, ...] = (depth,)
        if self.bits:
            if depth % self.block_size or weights.dtype != "uint8" or weights.quantization:
                raise self.error(
                    f"{weights} are not uint8 codes in full blocks, for rows of {depth}"
                )
            row = (depth // self.block_size, self.block_size * self.bits // 8)
        if weights.shape[2:] != row or any(each.shape != weights.shape[:3] for each in factors):
            found = ", ".join(map(str, inputs[2:]))
            raise self.error(f"{found} are not matrices with rows of {depth} weights")
        if not weights.shape[0]:
            raise self.error("there are no experts, so every pick is out of range")
        return [x.with_shape((*picks.shape, weights.shape[1]))]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        """In the basic form, `x` is float32 and no input is empty."""
        return inputs[0].dtype is DataType.FLOAT32 and all(each.size for each in inputs)

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, picks, *matrices = inputs
        if x.dtype.is_half:
            return [x.decoded().apply(self, picks, *matrices).cast(x.dtype)]
        picked = [each.take(picks) for each in matrices]
        weights = (
            self.blocks.real_weights(picked, x.shape[2]) if self.blocks else picked[0].decoded()
        )
        return [x[:, :, None].apply(BatchMatMulDescriptor(transpose_y=True), weights)[:, :, 0]]
