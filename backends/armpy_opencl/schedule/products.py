"""Chooses the kernel for a convolution or matrix product, and packs its weights to suit.

Packing is written as ordinary layers. In a plan they fold into constants, which sessions share;
for a lone workload they run on the device.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from armpy import DataType, Descriptor, Tensor, TensorInfo, layers
from armpy.expressions import Expression, inline, trace
from armpy_opencl.codegen import winograd
from armpy_opencl.codegen.target import Target
from armpy_opencl.device.device import Device
from armpy_opencl.schedule import tiles
from armpy_opencl.schedule.choices import (
    UNCHANGED,
    WINOGRAD_SIZES,
    Choice,
    split_product,
)
from armpy_opencl.schedule.descriptors import (
    GpuProductDescriptor,
    PadImageDescriptor,
    PixelPeaksDescriptor,
    TiledConvolutionDescriptor,
    TiledDepthwiseDescriptor,
    TiledMatMulDescriptor,
    WinogradInputDescriptor,
    WinogradOutputDescriptor,
)
from armpy_opencl.schedule.winograd import channel_importance

#: With fewer channels, a window's row is read as one run, because a tap would be mostly overhead.
_SHALLOW_CHANNELS = 16
#: The width of a computed matrix may be a free size, so it does not get to choose the program.
_UNPACKED_VECTORS = 2


@attrs.define
class _Product:
    """A product on its way to a kernel."""

    target: Target
    choice: Choice
    x: Tensor
    weights: Tensor
    sums: TensorInfo
    epilogue: Expression
    operands: list[Tensor]
    zero_points: tuple[int, int]
    for_gpu: bool
    dot: int = 1

    def dot_depth(self, weights_fit_int8: bool) -> int:
        """How many products one instruction sums. Only 8-bit operands get more than 1."""
        is_8_bit = self.x.dtype.itemsize == self.weights.dtype.itemsize == 1
        return self.target.dot_depth(weights_fit_int8) if is_8_bit else 1

    def apply(self, kind: type[Descriptor], packed: Tensor, *fields: Any) -> Tensor:
        descriptor = kind(self.sums, self.epilogue, self.dot, *fields)  # type: ignore[call-arg]
        return self.x.apply(descriptor, packed, *self.operands)


def lower_product(
    descriptor: Descriptor, inputs: Sequence[Tensor], choice: Choice, device: Device
) -> Sequence[Tensor]:
    """Add the layers that run a product as `choice` says."""
    parts = split_product(descriptor)
    assert parts is not None
    anchor, epilogue = parts
    x, weights, *operands = inputs
    [sums] = anchor.infer([x.info, weights.info])
    target, zero_points = device.target, anchor.zero_points or (0, 0)
    for_gpu = device.schedule == "gpu"
    product = _Product(
        target, choice, x.stored(), weights.stored(), sums, epilogue, operands, zero_points, for_gpu
    )
    if isinstance(anchor, layers.BatchMatMulDescriptor):
        return [_matrix_product(product)]
    if choice.algorithm == "depthwise":
        return [_depthwise(product, anchor)]
    if size := WINOGRAD_SIZES.get(choice.algorithm):
        return [_winograd(product, anchor, size)]
    return [(_gpu_convolution if product.for_gpu else _convolution)(product, anchor)]


def _centred(values: Tensor, zero_point: int, dtype: DataType) -> Tensor:
    return values.map(lambda x: x.cast(dtype) - zero_point) if values.dtype != dtype else values


def _widen(product: _Product) -> None:
    """Bring integers to the type of their sums, for a target without dot-product instructions."""
    product.x = _centred(product.x, product.zero_points[0], product.sums.dtype)
    product.weights = _centred(product.weights, product.zero_points[1], product.sums.dtype)
    product.zero_points = (0, 0)


def _choose_arithmetic(product: _Product) -> None:
    """Settle how products are summed. `product.weights` has the filters as its first axis."""
    input_zero, weight_zero = product.zero_points
    fits_int8 = weight_zero == (128 if product.weights.dtype.is_unsigned else 0)
    product.dot = product.dot_depth(fits_int8)
    if product.dot == 1:
        return _widen(product)
    input_zero += product.target.dot_input_shift(product.x.dtype, product.dot)

    # The kernel sums stored inputs, so the epilogue first takes away their zero point's share.
    centred = _centred(product.weights, weight_zero, DataType.INT32)
    product.weights = centred.cast(DataType.INT8 if product.dot == 4 else DataType.INT16)
    if input_zero:
        product.operands.append(centred.sum(range(1, centred.rank)) * input_zero)
        epilogue = product.epilogue
        product.epilogue = trace(
            lambda sums, *rest: inline(epilogue, [sums - rest[-1], *rest[:-1]]),
            epilogue.input_count + 1,
        )


def _packed(product: _Product, groups: int, taps: int) -> tuple[Tensor, int]:
    """Weights as [group][block][tap][depth / dot][filter in block][dot], and the tile's width."""
    weights = product.weights.reshape(groups, product.weights.shape[0] // groups, taps, -1)
    _, filters, _, depth = weights.shape
    vectors = product.choice.tile[1] or tiles.tile_vectors(
        product.target, product.sums.dtype, filters
    )
    block, dot = vectors * tiles.lanes_for(product.target, product.sums.dtype), product.dot
    if filters % block or depth % dot:
        padding = ((0, 0), (0, -filters % block), (0, 0), (0, -depth % dot))
        weights = weights.apply(layers.PadDescriptor(padding))
    blocks = weights.reshape(groups, -1, block, taps, tiles.ceil_div(depth, dot), dot)
    return blocks.transpose(0, 1, 3, 4, 2, 5), vectors


def _gpu_packed(weights: Tensor) -> Tensor:
    """From [matrix][filter][depth] to [matrix][depth][filter], in whole vectors of filters.

    Every tile reads this one layout, so tuning and other input sizes need no further copy.
    """
    if missing := -weights.shape[1] % tiles.GPU_LANES:
        weights = weights.apply(layers.PadDescriptor(((0, 0), (0, missing), (0, 0))))
    return weights.transpose(0, 2, 1)


def _matrix_product(product: _Product) -> Tensor:
    *batch, depth, filters = product.weights.shape
    if math.prod(batch) == 1 and product.weights.info.constant and not product.for_gpu:
        product.weights = product.weights.reshape(depth, filters).transpose(1, 0)
        _choose_arithmetic(product)
        packed, vectors = _packed(product, groups=1, taps=1)
        return product.apply(TiledMatMulDescriptor, packed, vectors, True)
    if not product.for_gpu:
        _widen(product)
    if math.prod(batch) > 1:
        product.x, product.weights = (
            _spread(each, product.sums.shape[:-2]) for each in (product.x, product.weights)
        )
    if product.for_gpu:
        fields = product.choice, product.zero_points
        return product.apply(GpuProductDescriptor, product.weights, *fields)
    return product.apply(TiledMatMulDescriptor, product.weights, _UNPACKED_VECTORS, False)


def _spread(matrices: Tensor, batch: Sequence[int]) -> Tensor:
    shape = (*batch, *matrices.shape[-2:])
    if matrices.size == math.prod(shape):
        return matrices
    return matrices.apply(layers.ElementwiseDescriptor(lambda x: x, shape))


def _convolution(product: _Product, geometry: layers.Convolution2dDescriptor) -> Tensor:
    _choose_arithmetic(product)
    _, rows, columns, depth = product.weights.shape
    border = product.zero_points[0]
    shallow = depth * product.x.dtype.itemsize < _SHALLOW_CHANNELS * 4
    if shallow and columns > 1 and geometry.groups == geometry.dilation[1] == 1:
        if any(map(any, geometry.padding)):
            product.x = product.x.apply(PadImageDescriptor(geometry.padding, border))
        geometry = attrs.evolve(geometry, padding=((0, 0), (0, 0)))
        columns, depth = 1, columns * depth
    packed, vectors = _packed(product, geometry.groups, rows * columns)
    fields = (vectors, geometry, (rows, columns), depth, border)
    return product.apply(TiledConvolutionDescriptor, packed, *fields)


def _gpu_convolution(product: _Product, geometry: layers.Convolution2dDescriptor) -> Tensor:
    filters, rows, columns, _ = product.weights.shape
    packed = _gpu_packed(product.weights.reshape(geometry.groups, filters // geometry.groups, -1))
    fields = product.choice, product.zero_points, geometry, (rows, columns)
    return product.apply(GpuProductDescriptor, packed, *fields)


def _winograd(product: _Product, geometry: layers.Convolution2dDescriptor, size: int) -> Tensor:
    """Transform the input, multiply matrices for each position in a tile, and transform back.

    The last step also gets what it needs to find uneven tiles, and to sum those directly.
    """
    filters, _, _, channels = product.weights.shape
    peaks = product.x.apply(PixelPeaksDescriptor(), channel_importance(product.weights))
    plain = _in_vectors(product.weights, tiles.winograd_lanes(product.target, product.for_gpu))
    positions, along_axis = (size + 2) ** 2, winograd.matrices(size)[1]
    transform = product.x.network.add_constant(np.kron(along_axis, along_axis).astype(np.float32))
    taps = product.weights.reshape(filters, 9, channels).transpose(1, 0, 2).reshape(9, -1)
    product.weights = (transform @ taps).reshape(positions * filters, channels)

    _, height, width, _ = product.sums.shape
    grid = tiles.ceil_div(height, size), tiles.ceil_div(width, size)
    x = product.x.apply(WinogradInputDescriptor(size, geometry.padding, grid))
    sums = TensorInfo((*x.shape[:2], filters))
    if product.for_gpu:
        packed = _gpu_packed(product.weights.reshape(positions, filters, channels))
        x = x.apply(GpuProductDescriptor(sums, UNCHANGED, 1, product.choice, (0, 0)), packed)
    else:
        packed, vectors = _packed(product, groups=positions, taps=1)
        x = x.apply(TiledMatMulDescriptor(sums, UNCHANGED, 1, vectors, True), packed)
    back = WinogradOutputDescriptor(product.sums, product.epilogue, 1, size, grid, geometry.padding)
    return x.apply(back, plain, product.x, peaks, *product.operands)


def _in_vectors(weights: Tensor, lanes: int) -> Tensor:
    """From [filter][row][column][channel] to [vector of filters][tap and channel][lane]."""
    rows = weights.reshape(weights.shape[0], -1)
    if missing := -rows.shape[0] % lanes:
        rows = rows.apply(layers.PadDescriptor(((0, missing), (0, 0))))
    return rows.reshape(-1, lanes, rows.shape[1]).transpose(0, 2, 1)


def _depthwise(product: _Product, geometry: layers.Convolution2dDescriptor) -> Tensor:
    filters, rows, columns, _ = product.weights.shape
    if filters > geometry.groups:
        sources = np.arange(filters, dtype=np.int32) // (filters // geometry.groups)
        product.x = product.x.apply(layers.GatherDescriptor(3), sources)
    weights = product.weights
    if not product.for_gpu:
        weights = _centred(weights, product.zero_points[1], product.sums.dtype)
    if product.dot_depth(weights_fit_int8=False) == 2:
        product.dot, weights = 2, weights & 0xFFFF
    packed = weights.reshape(filters, rows, columns).transpose(1, 2, 0)
    return product.apply(TiledDepthwiseDescriptor, packed, geometry, product.choice)
