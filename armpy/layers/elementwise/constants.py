"""Fill and Constant, which have no inputs and give values that are known in advance."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np
import numpy.typing as npt

from armpy.errors import InvalidLayerError
from armpy.network import Network, Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, Quantization, TensorInfo


@attrs.frozen
class FillDescriptor(Descriptor):
    """Takes no inputs, and gives a tensor that holds one value throughout.

    Attributes:
        shape: The output's shape.
        value: The real value. A Python `int` keeps all 64 of its bits.
        dtype: The output's type.
        quantization: The output's quantisation, if it has one.

    Raises:
        InvalidLayerError: If a size is negative.
    """

    input_counts = (0, 0)

    shape: tuple[int, ...]
    value: int | float = 0
    dtype: DataType | str = DataType.FLOAT32
    quantization: Quantization | None = None

    def validate(self) -> None:
        if any(size < 0 for size in self.shape):
            raise self.error(f"a size in {self.shape} is negative")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [TensorInfo(self.shape, self.dtype, self.quantization)]

    def generate(self, network: Network, outputs: Infos) -> Sequence[Tensor]:
        return [network.fill(outputs[0], self.value)]


@attrs.frozen
class ConstantDescriptor(Descriptor):
    """Takes no inputs, and gives a tensor whose values the descriptor holds.

    `ConstantDescriptor.of(array)` is the easy way to make one. For a network's weights, use
    `Network.add_constant`.

    Attributes:
        info: The output's shape, type and quantisation.
        data: The bytes of its stored values, in row-major order.

    Raises:
        InvalidLayerError: If `data` is not as long as `info` requires.
    """

    input_counts = (0, 0)

    info: TensorInfo
    data: bytes

    @classmethod
    def of(
        cls, value: npt.ArrayLike, quantization: Quantization | None = None
    ) -> ConstantDescriptor:
        """Make the descriptor for an array.

        Args:
            value: The stored values, which also give the shape and type.
            quantization: Their quantisation, if they have one.

        Raises:
            InvalidLayerError: If `value` is ragged.
        """
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise InvalidLayerError(f"a constant must be an array: {error}") from None
        info = TensorInfo(array.shape, array.dtype, quantization)
        return cls(info, array.astype(info.dtype.numpy).tobytes())

    def validate(self) -> None:
        if len(self.data) != self.info.nbytes:
            raise self.error(f"{self.info} takes {self.info.nbytes} bytes, not {len(self.data)}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [self.info]

    def generate(self, network: Network, outputs: Infos) -> Sequence[Tensor]:
        value = np.frombuffer(self.data, self.info.dtype.numpy).reshape(self.info.shape)
        return [network.add_constant(value, outputs[0].quantization)]
