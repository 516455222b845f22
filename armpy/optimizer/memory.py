"""Lays a stage's tensors out in arenas, so that those whose lifetimes differ share memory."""

from __future__ import annotations

import bisect
import itertools

import attrs

from armpy.backend import IMemoryManager
from armpy.layers import ReshapeDescriptor
from armpy.network import Layer, Network, Tensor


@attrs.frozen
class MemoryLayout:
    """The arenas' sizes in bytes, and each variable tensor's arena and offset."""

    arenas: list[int]
    places: dict[Tensor, tuple[int, int]]

    def is_view(self, layer: Layer) -> bool:
        """Whether the layer is a reshape whose output is its input's memory."""
        return isinstance(layer.descriptor, ReshapeDescriptor) and layer.inputs[0] in self.places


class _Arena:
    """Hands out ranges of bytes: the smallest gap that fits, or else the end."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._limit = limit
        self._taken: list[tuple[int, int]] = []

    def take(self, length: int) -> int | None:
        gaps, end = [], 0
        for start, stop in self._taken:
            if start - end >= length:
                gaps.append((start - end, end))
            end = stop
        offset = min(gaps)[1] if gaps else end
        if offset and offset + length > self._limit:
            return None
        bisect.insort(self._taken, (offset, offset + length))
        self.size = max(self.size, offset + length)
        return offset

    def release(self, offset: int) -> None:
        del self._taken[bisect.bisect_left(self._taken, (offset, 0))]


def needed_bytes(network: Network) -> int:
    """The size of the constants, plus the peak size of the tensors that are needed at one time."""
    alive = {tensor for tensor in network.outputs.values() if not tensor.constant}
    size = peak = sum(tensor.info.nbytes for tensor in alive)
    constants = {x.constant: x.info.nbytes for x in network.outputs.values() if x.constant}
    for layer in reversed(network.layers):
        for tensor in (*layer.inputs, *layer.outputs):
            if tensor.constant:
                constants[tensor.constant] = tensor.info.nbytes
            elif tensor not in alive:
                alive.add(tensor)
                size += tensor.info.nbytes
        peak = max(peak, size)
        alive.difference_update(layer.outputs)
        size -= sum(tensor.info.nbytes for tensor in layer.outputs)
    unread = sum(x.info.nbytes for x in network.inputs.values() if x not in alive)
    return max(peak, size + unread) + sum(constants.values())


def plan_memory(network: Network, manager: IMemoryManager) -> MemoryLayout:
    """Give each tensor a place from when it is written until it is last read.

    A reshape's output shares the place of its input, which is called its owner.
    """
    owners = {tensor: tensor for tensor in network.inputs.values()}
    last_read: dict[Tensor, int] = {}
    for step, layer in enumerate(network.layers):
        is_view = isinstance(layer.descriptor, ReshapeDescriptor) and layer.inputs[0] in owners
        for tensor in layer.outputs:
            owners[tensor] = owners[layer.inputs[0]] if is_view else tensor
        last_read.update((owners[t], step) for t in (*layer.inputs, *layer.outputs) if t in owners)
    for tensor in network.outputs.values():
        if tensor in owners:
            last_read[owners[tensor]] = len(network.layers)

    arenas: list[_Arena] = []
    places: dict[Tensor, tuple[int, int]] = {}

    def place(tensor: Tensor) -> None:
        length = manager.aligned_footprint(tensor.info)
        for number in itertools.count():
            if number == len(arenas):
                arenas.append(_Arena(manager.largest_arena))
            if (offset := arenas[number].take(length)) is not None:
                places[tensor] = (number, offset)
                return

    for tensor in network.inputs.values():
        place(tensor)
    for step, layer in enumerate(network.layers):
        for tensor in layer.outputs:
            if owners[tensor] is tensor:
                place(tensor)
        for owner in {owners[each] for each in (*layer.inputs, *layer.outputs) if each in owners}:
            if last_read[owner] == step:
                number, offset = places[owner]
                arenas[number].release(offset)
    sizes = [arena.size for arena in arenas]
    return MemoryLayout(sizes, {tensor: places[owner] for tensor, owner in owners.items()})
