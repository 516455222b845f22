"""Says where a recurrence's kernel keeps each value of its step.

Each sample has a *slot* of scratch memory in each direction. It holds the states and the result of
every layer, one after another. A Split needs no room, since its outputs are parts of its input.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import attrs

from armpy import DataType, Descriptor, TensorInfo, layers
from armpy.sizes import pinned
from armpy_opencl.codegen.types import storage_type
from armpy_opencl.schedule.common.recurrence import PackedProductDescriptor
from armpy_opencl.schedule.common.rounding import ceil_div

_CACHE_LINE_BYTES = 64
#: A value is followed by room for this many elements, so that kernels may move whole vectors.
_WIDEST_VECTOR = 16


@attrs.frozen
class Place:
    """One sample's part of a value: `width` elements, which start `offset` after `start`."""

    dtype: DataType
    width: int
    #: C text, which may read the variables `slot`, `slice` and `direction`.
    start: str
    #: The elements from one sample to the next.
    row_step: int = 0
    offset: int = 0

    @property
    def pointer(self) -> str:
        return f"({self.start} + {self.offset})"


@attrs.frozen
class PlacedLayer:
    layer: Descriptor
    inputs: tuple[Place, ...]
    result: Place


@attrs.frozen(cache_hash=True)
class StepLayout:
    """All that a recurrence's source depends on. It holds neither the length nor the batch."""

    slice: Place
    #: Each state's place, and that of its next value.
    states: tuple[tuple[Place, Place], ...]
    layers: tuple[PlacedLayer, ...]
    slot_bytes: int
    reverse: tuple[bool, ...]
    has_lengths: bool

    @property
    def products(self) -> list[PlacedLayer]:
        return [each for each in self.layers if isinstance(each.layer, PackedProductDescriptor)]

    @property
    def mixes_samples(self) -> bool:
        """Whether a layer reduces along the batch, so that one task must take all the samples."""
        return any(map(reduces_batch, self.layers))

    @property
    def matrix_bytes(self) -> int:
        """The size of one direction's matrices."""
        return sum(each.inputs[1].width * each.inputs[1].dtype.itemsize for each in self.products)


def reduces_batch(placed: PlacedLayer) -> bool:
    layer = placed.layer
    return isinstance(layer, layers.ReduceDescriptor) and layer.axes_of(layer.axes, 3) == (1,)


def lay_out(layer: layers.RecurrenceDescriptor, inputs: Sequence[TensorInfo]) -> StepLayout:
    infos, step = pinned((layer.step_infos(inputs), layer.step))
    first_weight = 1 + len(layer.updates)
    first_result = len(inputs) - layer.lengths_enabled
    rooms = {number: _room(infos[number]) for number in range(1, first_weight)}
    numbers = list(itertools.accumulate((x.output_count for x in step), initial=first_result))
    for each, number in zip(step, numbers, strict=False):
        if not isinstance(each.layer, layers.SplitDescriptor):
            rooms[number] = _room(infos[number], each.layer)
    *offsets, slot_bytes = itertools.accumulate(rooms.values(), initial=0)

    width = infos[0].shape[2]
    places = {0: Place(infos[0].dtype, width, "slice", len(layer.reverse) * width)}
    for number, offset in zip(rooms, offsets, strict=True):
        dtype = infos[number].dtype
        start = f"(__global {storage_type(dtype)} *)(slot + {offset})"
        places[number] = Place(dtype, infos[number].shape[2], start, slot_bytes // dtype.itemsize)
    for number in range(first_weight, first_result):
        places[number] = _weights(f"weights{number}", infos[number])

    placed = []
    for each, number in zip(step, numbers, strict=False):
        operands = tuple(places[at] for at in each.inputs)
        if isinstance(each.layer, layers.SplitDescriptor):
            places |= dict(enumerate(_parts(operands[0], each.layer.sizes), number))
        else:
            placed.append(PlacedLayer(each.layer, operands, places[number]))
    states = tuple((places[at], places[update]) for at, update in enumerate(layer.updates, 1))
    return StepLayout(
        places[0], states, tuple(placed), slot_bytes, layer.reverse, layer.lengths_enabled
    )


def _room(info: TensorInfo, maker: Descriptor | None = None) -> int:
    """The bytes that a value takes in a slot. A product writes whole blocks."""
    width = info.shape[2]
    if isinstance(maker, PackedProductDescriptor):
        width = maker.blocks * maker.block
    nbytes = (width + _WIDEST_VECTOR) * info.dtype.itemsize
    return ceil_div(nbytes, _CACHE_LINE_BYTES) * _CACHE_LINE_BYTES


def _weights(buffer: str, info: TensorInfo) -> Place:
    if info.rank == 1 or info.shape[0] == 1:
        return Place(info.dtype, info.size, buffer)
    width = info.size // info.shape[0]
    return Place(info.dtype, width, f"{buffer} + (index_t)direction * {width}")


def _parts(whole: Place, widths: Sequence[int]) -> list[Place]:
    offsets = itertools.accumulate(widths, initial=whole.offset)
    return [
        attrs.evolve(whole, width=width, offset=offset)
        for width, offset in zip(widths, offsets, strict=False)
    ]
