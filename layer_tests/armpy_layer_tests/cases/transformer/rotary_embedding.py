"""RotaryEmbedding."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import InputError
from armpy.layers import RotaryEmbeddingDescriptor
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import QINT8, TypeLike, literal, random
from armpy_layer_tests.scenarios import invalid

_PLACES = 11


def rotated(
    layer: RotaryEmbeddingDescriptor, x: Array, cos: Array, sin: Array, ids: Array | None = None
) -> tuple[Array, ...]:
    """Each pair, as a complex number, times `cos + i sin`."""
    turns = cos + 1j * sin if ids is None else (cos + 1j * sin)[ids]
    axis, pairs = 1 if layer.layout == "heads_first" else 2, cos.shape[-1]
    y = x.copy()
    for head in np.moveaxis(y, axis, 0)[: layer.turned_heads]:
        for pair in range(pairs):
            a, b = (2 * pair, 2 * pair + 1) if layer.interleaved else (pair, pair + pairs)
            product = (head[..., a] + 1j * head[..., b]) * turns[..., pair]
            head[..., a], head[..., b] = product.real, product.imag
    ends = np.cumsum(layer.split or [y.shape[axis]])
    return tuple(np.split(y, ends, axis)[:-1])


def rotary_case(
    scenario: str,
    shape: Shape,
    pairs: int,
    kind: TypeLike = "float32",
    id_type: str | None = "int32",
    shared_angles: bool = False,
    **fields: Any,
) -> LayerCase:
    """`shape` is (batch, heads, positions, size), whatever the layout."""
    layer = RotaryEmbeddingDescriptor(**fields)
    batch, heads, length, size = shape
    x = random(shape if layer.layout == "heads_first" else (batch, length, heads, size), kind)
    tokens = (1 if shared_angles else batch, length)
    if id_type:
        table = random((_PLACES, pairs), kind, (-1, 1)).as_constant()
        inputs = [x, table, table, random(tokens, id_type, (0, _PLACES - 1))]
    else:
        inputs = [x, *[random((*tokens, pairs), kind, (-1, 1))] * 2]
    kinds = [kind] * max(len(layer.split), 1)
    return LayerCase(scenario, layer, inputs, partial(rotated, layer), kinds, magnitude=1)


def cases() -> Iterator[LayerCase]:
    yield from _rotations()
    yield from _known_values()
    yield from _refusals()


def _rotations() -> Iterator[LayerCase]:
    for layout in ("heads_first", "positions_first"):
        for interleaved in (False, True):
            name = f"{'interleaved' if interleaved else 'halves'}-{layout}"
            case = partial(rotary_case, layout=layout, interleaved=interleaved)
            for pairs, size in ((1, 2), (32, 64), (17, 34), (8, 80), (3, 7), (21, 43)):
                yield case(f"{name}-{pairs}-pairs-of-{size}", (2, 3, 5, size), pairs)
            yield case(f"{name}-shared-ids", (3, 2, 5, 12), 5, shared_angles=True)
        case = partial(rotary_case, shape=(2, 7, 3, 20), pairs=9, layout=layout)
        yield case(f"gathered-{layout}", id_type=None)
        yield case(f"gathered-shared-{layout}", id_type=None, shared_angles=True)
        yield case(f"first-heads-{layout}", turned_heads=4)
        yield case(f"packed-{layout}", id_type="int64", turned_heads=6, split=(5, 1, 1))
        yield case(f"empty-part-{layout}", id_type="int64", turned_heads=0, split=(5, 0, 2))
    yield rotary_case("one-token", (1, 9, 1, 64), 32)
    yield rotary_case("many-tokens", (2, 3, 131, 64), 32)
    yield rotary_case("no-tokens", (2, 3, 0, 8), 4)
    for kind in ("float16", "float64", QINT8):
        yield rotary_case("partial", (2, 3, 5, 22), 9, kind)


def _known_values() -> Iterator[LayerCase]:
    x, ids = literal([[[[1, 2, 3, 4, 5]]]], "float32"), literal([[1]], "int32")
    # At position 1, the first pair makes a quarter turn and the second a half turn.
    inputs = [x, literal([[1, 1], [0, -1]], "float32"), literal([[0, 0], [1, 0]], "float32"), ids]
    layer = RotaryEmbeddingDescriptor
    yield LayerCase("halves-by-hand", layer(), inputs, [[[[-3, -2, 1, -4, 5]]]], exact=True)
    expected: list[Any] = [[[[-2, 1, -3, -4, 5]]]]
    yield LayerCase("interleaved-by-hand", layer(interleaved=True), inputs, expected, exact=True)
    # Turning through an angle of 0 would spread these to their partners.
    inputs[0] = literal([[[[1, 2, 3, 4, np.nan]], [[np.inf, 2, 3, np.nan, 5]]]], "float32")
    expected = [[[[-3, -2, 1, -4, np.nan]], [[np.inf, 2, 3, np.nan, 5]]]]
    yield LayerCase("the-rest-is-copied", layer(turned_heads=1), inputs, expected, exact=True)


def _refusals() -> Iterator[LayerCase]:
    layer, x, table = RotaryEmbeddingDescriptor, random((2, 3, 1, 8)), random((_PLACES, 4))
    for name, position, kind in (
        ("above", _PLACES, "int32"),
        ("below", -1, "int32"),
        ("far", 2**32, "int64"),
    ):
        inputs = [x, table, table, literal([[0], [position]], kind)]
        yield LayerCase(f"id-{name}-range", layer(), inputs, Refusal("out of range", InputError))
    ids = random((2, 1), "int32")
    yield invalid("heads of rank 4", layer(), (2, 1, 24), table, table, ids)
    yield invalid("cannot be turned by 5", layer(), x, (7, 5), (7, 5), ids)
    yield invalid("have the shape", layer(), x, table, table)
    yield invalid("ids are integers", layer(), x, table, table, (2, 1))
    yield invalid("tables are empty", layer(), x, (0, 4), (0, 4), ids)
    yield invalid("does not match", layer(), x, table, table, random((3, 1), "int32"))
    yield invalid("4 heads to turn", layer(turned_heads=4), x, table, table, ids)
    yield invalid("cannot be split", layer(split=(1, 1)), x, table, table, ids)
    yield invalid("cannot be negative", partial(layer, split=(4, -1)), x, table, table, ids)
