"""The ways to run a convolution or matrix product, and which of them is the default."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import attrs

from armpy import DataType, Descriptor, TensorInfo, layers
from armpy.expressions import Expression, trace
from armpy_opencl.device.device import Device
from armpy_opencl.schedule import tiles
from armpy_opencl.schedule.tiles import GPU_LANES, ceil_div

Anchor = layers.Convolution2dDescriptor | layers.BatchMatMulDescriptor

UNCHANGED = trace(lambda sums: sums)
#: The side of an output tile, by the algorithm's name.
WINOGRAD_SIZES = {"winograd2": 2, "winograd4": 4}
#: How much of the depth a work-group holds in local memory at a time.
STAGED_DEPTH = 16

#: Tiles and work-groups, from the most to the least work for a work-group.
_STAGED_SHAPES = (((8, 2), (16, 16)), ((8, 1), (8, 16)), ((4, 1), (8, 8)))
_REGISTER_TILES = ((4, 2), (4, 1), (2, 1), (1, 1))
_GROUP_SIZES = (64, 32, 128)
_LEAST_GPU_WINOGRAD_CHANNELS = 64
#: The work-items that keep one compute unit busy. Intel counts each execution unit as one.
_BUSY_WORK_ITEMS = {"nvidia": 256, "amd": 256, "apple": 256, "qualcomm": 512, "intel": 32}


def _pair(values: Sequence[int]) -> tuple[int, int]:
    first, second = values
    return first, second


@attrs.frozen
class Choice:
    """How one product is run. `Choice(**attrs.asdict(choice))` survives a trip through JSON."""

    #: "direct", "split" (a work-group shares out the depth), "depthwise", or a Winograd form.
    algorithm: str
    #: Rows by vectors of filters. In the cpu family, 0 is derived from the target.
    tile: tuple[int, int] = attrs.field(default=(0, 0), converter=_pair)
    #: Work-items down the rows by work-items across the filters.
    group: tuple[int, int] = attrs.field(default=(1, 1), converter=_pair)
    #: Whether a work-group stages both operands in local memory.
    local: bool = False


def split_product(descriptor: Descriptor) -> tuple[Anchor, Expression] | None:
    """The convolution or matrix product in a layer, and its epilogue."""
    if isinstance(descriptor, Anchor):
        return descriptor, UNCHANGED
    if isinstance(descriptor, layers.FusedDescriptor) and isinstance(descriptor.anchor, Anchor):
        return descriptor.anchor, descriptor.epilogue
    return None


def problem_key(descriptor: Descriptor, inputs: Sequence[TensorInfo]) -> str:
    """Names a product by what decides its speed. The epilogue and zero points are left out."""
    anchor = _anchor(descriptor)
    words = [anchor.kind]
    for info in inputs[:2]:
        words.append(f"{'constant ' if info.constant else ''}{info.dtype}{list(info.shape)}")
    if isinstance(anchor, layers.Convolution2dDescriptor):
        names = ("stride", "dilation", "padding", "groups")
        words += [f"{name}={getattr(anchor, name)}" for name in names]
    return " ".join(words)


def candidates(
    descriptor: Descriptor, inputs: Sequence[TensorInfo], device: Device, winograd: bool
) -> list[Choice]:
    """Every choice that suits the layer and the device, with the default first."""
    anchor, (x, weights) = _anchor(descriptor), inputs[:2]
    [sums] = anchor.infer([x, weights])
    found = []
    for algorithm in _algorithms(anchor, weights, sums, device, winograd):
        work = _Work.of(algorithm, anchor, weights, sums)
        if device.schedule == "gpu":
            options = list(_gpu_options(algorithm, work, device))
            found += [_gpu_default(options, work, device), *options]
        else:
            found += [Choice(algorithm), *_cpu_options(algorithm, work, device)]
    return list(dict.fromkeys(found))


def _anchor(descriptor: Descriptor) -> Anchor:
    parts = split_product(descriptor)
    assert parts is not None, f"{descriptor.kind} is not a product"
    return parts[0]


def _algorithms(
    anchor: Anchor, weights: TensorInfo, sums: TensorInfo, device: Device, winograd: bool
) -> list[str]:
    if isinstance(anchor, layers.BatchMatMulDescriptor):
        return ["direct"]
    filters, *window, channels = weights.shape
    if anchor.groups > 1 and channels == 1:
        return ["depthwise"]
    if not (
        winograd
        and sums.dtype is DataType.FLOAT32
        and weights.constant
        and window == [3, 3]
        and anchor.stride == anchor.dilation == (1, 1)
        and anchor.groups == 1
    ):
        return ["direct"]
    images, height, width, _ = sums.shape
    size = tiles.winograd_size(images, height, width, channels, filters)
    if device.schedule == "gpu" and min(channels, filters) < _LEAST_GPU_WINOGRAD_CHANNELS:
        size = None
    return sorted(["direct", *WINOGRAD_SIZES], key=lambda name: WINOGRAD_SIZES.get(name) != size)


@attrs.frozen
class _Work:
    """A product as `matrices` results of `rows` by `filters`, each a sum of `depth` terms."""

    dtype: DataType
    matrices: int
    rows: int
    filters: int
    depth: int
    packed: bool = True

    @classmethod
    def of(cls, algorithm: str, anchor: Anchor, weights: TensorInfo, sums: TensorInfo) -> _Work:
        rows, filters = math.prod(sums.shape[:-1]), sums.shape[-1]
        if isinstance(anchor, layers.BatchMatMulDescriptor):
            matrices = math.prod(sums.shape[:-2]) if math.prod(weights.shape[:-2]) > 1 else 1
            packed = matrices == 1 and weights.constant
            rows //= matrices or 1
            return cls(sums.dtype, matrices, rows, filters, weights.shape[-2], packed)
        if size := WINOGRAD_SIZES.get(algorithm):
            images, height, width, _ = sums.shape
            count = images * ceil_div(height, size) * ceil_div(width, size)
            return cls(sums.dtype, (size + 2) ** 2, count, filters, weights.shape[-1])
        groups = 1 if algorithm == "depthwise" else anchor.groups
        return cls(sums.dtype, groups, rows, filters // groups, math.prod(weights.shape[1:]))


def _cpu_options(algorithm: str, work: _Work, device: Device) -> Iterator[Choice]:
    if algorithm == "depthwise":
        yield from (Choice(algorithm, (columns, 1)) for columns in (4, 14))
    elif work.packed:
        default = tiles.tile_vectors(device.target, work.dtype, work.filters)
        needed = ceil_div(work.filters, tiles.lanes_for(device.target, work.dtype))
        widths = range(1, min(device.target.registers // 8, needed) + 1)
        yield from (Choice(algorithm, (0, vectors)) for vectors in widths if vectors != default)


def _gpu_options(algorithm: str, work: _Work, device: Device) -> Iterator[Choice]:
    limits, itemsize = device.limits, max(work.dtype.itemsize, 4)
    sizes = [size for size in _GROUP_SIZES if size <= limits.work_group] or [limits.work_group]
    if algorithm == "depthwise":
        yield from (Choice(algorithm, (rows, 1), (1, size)) for size in sizes for rows in (4, 2, 1))
        return

    def group(size: int, vectors: int, widest: int) -> tuple[int, int]:
        needed = ceil_div(work.filters, vectors * GPU_LANES)
        across = min(1 << (needed - 1).bit_length(), widest, size)
        return size // across, across

    if limits.has_local_memory:
        for (rows, vectors), (down, across) in _STAGED_SHAPES:
            staged = STAGED_DEPTH * (rows * down + vectors * GPU_LANES * across)
            fits = staged * itemsize <= limits.local_memory
            if fits and down * across <= limits.work_group:
                yield Choice(algorithm, (rows, vectors), (down, across), local=True)
    for size in sizes:
        for tile in _REGISTER_TILES:
            yield Choice(algorithm, tile, group(size, tile[1], 8 if work.rows > 4 else size))
    if algorithm == "direct":
        for size in dict.fromkeys([sizes[0], min(256, limits.work_group)]):
            for rows in (4, 1):
                if size * rows * GPU_LANES * itemsize <= limits.local_memory:
                    yield Choice("split", (rows, 1), group(size, 1, 8))


def _gpu_default(options: Sequence[Choice], work: _Work, device: Device) -> Choice:
    """The largest tile that still keeps every compute unit busy and wastes little on its edges.

    Mali's local memory is ordinary memory and Adreno's is slow beside its caches, so neither
    stages. Mali and Intel have few registers for a work-item, so their tiles stay small.
    """
    wanted = device.compute_units * _BUSY_WORK_ITEMS.get(device.vendor, 128)
    most_vectors = {"arm": 4, "qualcomm": 8, "intel": 8}.get(device.vendor, 16)
    stages = device.vendor not in ("arm", "qualcomm") and work.depth >= 2 * STAGED_DEPTH
    splits = work.depth >= 256

    def suits(choice: Choice) -> bool:
        (rows, vectors), (down, across) = choice.tile, choice.group
        height, width = rows, vectors * GPU_LANES
        if choice.local:
            height, width = height * down, width * across
        covered = ceil_div(work.rows, height) * height * ceil_div(work.filters, width) * width
        needed = work.rows * ceil_div(work.filters, GPU_LANES) * GPU_LANES
        work_items = work.matrices * covered // (rows * vectors * GPU_LANES)
        if choice.algorithm == "split":
            return splits and 3 * covered <= 4 * needed and work_items * down >= wanted
        return (
            (stages if choice.local else rows > 1 or not splits)
            and rows * vectors <= most_vectors
            and 3 * covered <= 4 * needed
            and work_items >= wanted
        )

    if choice := next(filter(suits, options), None):
        return choice
    if splits and options[-1].algorithm == "split":
        return options[-1]
    return next(each for each in options if each.tile == (1, 1))
