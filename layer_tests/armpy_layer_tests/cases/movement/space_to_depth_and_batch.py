"""SpaceToDepth, DepthToSpace, SpaceToBatch and BatchToSpace."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import Descriptor, layers
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import random
from armpy_layer_tests.scenarios import in_both_layouts, invalid, of_every_type


def cases() -> Iterator[LayerCase]:
    yield from _depths()
    yield from _batches()


def _phases(x: Array, block: Shape) -> list[Array]:
    """For each place in a block, the image made of that place in every block."""
    return [
        x[:, *(slice(start, None, step) for start, step in zip(place, block, strict=True))]
        for place in np.ndindex(block)
    ]


def _interleaved(phases: list[Array], block: Shape) -> Array:
    batch, *image, channels = phases[0].shape
    result = np.zeros((batch, *np.multiply(image, block), channels), phases[0].dtype)
    for target, phase in zip(_phases(result, block), phases, strict=True):
        target[...] = phase
    return result


def _to_depth(x: Array, order: str) -> Array:
    deep = np.stack(_phases(x, (2, 2)), 3 if order == "dcr" else 4)
    return deep.reshape(*deep.shape[:3], 4 * x.shape[3])


def _from_depth(x: Array, order: str) -> Array:
    phases = np.split(x, 4, 3) if order == "dcr" else [x[..., i::4] for i in range(4)]
    return _interleaved(phases, (2, 2))


def _in_every_type_and_layout(
    name: str, layer: Descriptor, shape: Shape, expected: Callable[..., Array]
) -> Iterator[LayerCase]:
    for case in of_every_type(name, layer, [shape], expected):
        yield from in_both_layouts(case)
    empty = random((0, *shape[1:]))
    yield from in_both_layouts(LayerCase(f"{name}-empty", layer, [empty], expected))


def _depths() -> Iterator[LayerCase]:
    from_space, to_space = layers.SpaceToDepthDescriptor, layers.DepthToSpaceDescriptor
    for order in ("dcr", "crd"):
        yield from _in_every_type_and_layout(
            order, from_space(2, order=order), (2, 4, 6, 3), partial(_to_depth, order=order)
        )
        yield from _in_every_type_and_layout(
            order, to_space(2, order=order), (2, 2, 3, 12), partial(_from_depth, order=order)
        )
    for layer in (from_space, to_space):
        yield invalid("cannot be cut", layer(2), (1, 3, 4, 6))
        yield invalid("rank 4", layer(2), (4, 4, 4))


def _to_batch(x: Array, block: Shape, margins: Any) -> Array:
    return np.concatenate(_phases(np.pad(x, [(0, 0), *margins, (0, 0)]), block))


def _from_batch(x: Array, block: Shape, margins: Any) -> Array:
    whole = _interleaved(np.split(x, int(np.prod(block))), block)
    return whole[:, *(slice(before, -after or None) for before, after in margins)]


def _batches() -> Iterator[LayerCase]:
    from_space, to_space = layers.SpaceToBatchDescriptor, layers.BatchToSpaceDescriptor
    scenarios: list[tuple[str, Shape, Any, Shape]] = [
        ("row", (3,), ((0, 0),), (6, 9, 2)),
        ("image", (2, 3), ((1, 0), (2, 2)), (12, 3, 5, 3)),
        ("volume", (2, 1, 2), ((0, 0), (0, 0), (0, 1)), (4, 2, 3, 3, 2)),
    ]
    for name, block, margins, shape in scenarios:
        for layer, expected in ((from_space, _to_batch), (to_space, _from_batch)):
            yield from _in_every_type_and_layout(
                name, layer(block, margins), shape, partial(expected, block=block, margins=margins)
            )
    for layer in (from_space, to_space):
        yield invalid("cannot be cut", layer((2, 2)), (3, 3, 4, 1))
        yield invalid("does not fit", layer((2, 2)), (4, 4, 4))
        yield invalid("at least 1", partial(layer, (0, 2)), (4, 4, 4, 1))
        yield invalid("none negative", partial(layer, (2,), ((-1, 1),)), (4, 4, 1))
    yield invalid("remove more", to_space((2,), ((3, 2),)), (2, 2, 1))
