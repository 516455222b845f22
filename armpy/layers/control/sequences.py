"""Sequences and optional values whose lengths, or the positions in them, only a run knows."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import attrs

from armpy.errors import InvalidLayerError, UnsupportedError
from armpy.layers.control.results import Forecast, ForecastDescriptor, add_forecast_layer
from armpy.layers.control.values import (
    OPTIONAL,
    SEQUENCE,
    Container,
    Containers,
    Value,
    containers_of,
    describe,
)
from armpy.network import Network, Tensor
from armpy.sizes import example, largest
from armpy.tensor import DataType, Shape

MAX_LENGTH = 1_000_000


@attrs.frozen
class ListDescriptor(ForecastDescriptor):
    """The base of the layers that make a list or look into one. Each has one result."""


@attrs.frozen
class ListOfDescriptor(ListDescriptor):
    """Gives a list of its inputs."""

    containers: tuple[str, ...]


@attrs.frozen
class ListItemDescriptor(ListDescriptor):
    """Takes a list and a position, and gives the item there."""


@attrs.frozen
class ListInsertDescriptor(ListDescriptor):
    """Takes a list, a tensor and perhaps a position. Without one, the tensor goes at the end."""


@attrs.frozen
class ListEraseDescriptor(ListDescriptor):
    """Takes a list and a position, and gives the list without that item."""


@attrs.frozen
class ListSplitDescriptor(ListDescriptor):
    """Takes a tensor, and the size of all pieces or of each. Without sizes, it drops the axis."""

    axis: int


@attrs.frozen
class ListJoinDescriptor(ListDescriptor):
    """Joins a list's tensors along an axis that they have, or along a new one."""

    axis: int
    is_new_axis: bool


def place_in(count: int, position: int | None, spare: int = 0) -> int:
    """Check a position in a sequence, and return it counted from the start.

    The default is the last one. With `spare=1`, for inserting, the last is just past the end.
    """
    at = count - 1 + spare if position is None else position
    if not -count <= at < count + spare:
        raise InvalidLayerError(f"a sequence of {count} has no position {at}")
    return at + count if at < 0 else at


def piece_sizes(total: int, size: int) -> list[int]:
    """Split `total` into pieces of this size, of which the last may be smaller."""
    if size <= 0:
        raise InvalidLayerError(f"it cannot split into pieces of {size}")
    check_length(-(-total // size))
    return [min(size, total - start) for start in range(0, total, size)]


def check_length(count: int) -> None:
    if count > MAX_LENGTH:
        raise UnsupportedError(f"a sequence of {count} is above the limit of {MAX_LENGTH} tensors")


def container_of(
    network: Network, items: Sequence[Value], dtype: DataType, containers: Containers
) -> Container:
    """A sequence or an optional value with these items. `containers` says which."""
    for each in items:
        _require_type(each, dtype, containers[1:])
    shape = (len(items),)
    forecast = Forecast(dtype, shape, shape, containers, _likely(items[0]) if items else None)
    descriptor = functools.partial(ListOfDescriptor, containers=containers)
    return _container(add_forecast_layer(network, descriptor, items, [forecast]))


def item_at(container: Container, position: Tensor | int) -> Value:
    network, inner = container.tensor.network, container.containers[1:]
    likely = (1,) if inner or container.item_shape is None else container.item_shape
    forecast = Forecast.guess(container.dtype, likely, inner)
    forecast = attrs.evolve(forecast, item_shape=container.item_shape)
    inputs: list[Value] = [container, network.to_tensor(position)]
    return add_forecast_layer(network, ListItemDescriptor, inputs, [forecast])[0]


def content(value: Value) -> Value:
    """What an optional value holds, and any other value as it is."""
    if isinstance(value, Container) and value.containers[0] == OPTIONAL:
        return item_at(value, 0)
    return value


def contained_as(value: Value, containers: Containers) -> Value:
    """Make a value optional, or take it out of an optional one, so that it has these containers."""
    own = containers_of(value)
    if own == containers:
        return value
    if own == (OPTIONAL, *containers):
        return content(value)
    if containers == (OPTIONAL, *own):
        network = value.tensor.network if isinstance(value, Container) else value.network
        return container_of(network, [value], value.dtype, containers)
    found, wanted = describe(value.dtype, own), describe(value.dtype, containers)
    raise InvalidLayerError(f"it gives a {found} where a {wanted} is expected")


def inserted(sequence: Container, x: Tensor, position: Tensor | None) -> Container:
    _require_type(x, sequence.dtype, ())
    forecast = attrs.evolve(_resized(sequence, sequence.length + 1), item_shape=_likely(x))
    inputs: list[Value] = [sequence, x] if position is None else [sequence, x, position]
    return _container(add_forecast_layer(x.network, ListInsertDescriptor, inputs, [forecast]))


def erased(sequence: Container, position: Tensor | int) -> Container:
    network = sequence.tensor.network
    forecast = _resized(sequence, largest(sequence.length - 1, 0))
    inputs: list[Value] = [sequence, network.to_tensor(position)]
    return _container(add_forecast_layer(network, ListEraseDescriptor, inputs, [forecast]))


def split(x: Tensor, axis: int, sizes: Tensor | None) -> Container:
    before, total, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    count = total if sizes is None else sizes.shape[0] if sizes.rank else None
    item_shape = example((*before, *after) if sizes is None else (*before, 1, *after))
    likely = (example(total if count is None else count),)
    forecast = Forecast(x.dtype, (count,), likely, (SEQUENCE,), item_shape)
    descriptor = functools.partial(ListSplitDescriptor, axis=axis)
    inputs = [x] if sizes is None else [x, sizes]
    return _container(add_forecast_layer(x.network, descriptor, inputs, [forecast]))


def joined(sequence: Container, axis: int, is_new_axis: bool) -> Value:
    likely = list(sequence.item_shape or ())
    if is_new_axis:
        likely.insert(axis if axis >= 0 else len(likely) + 1 + axis, 1)
    if -len(likely) <= axis < len(likely):  # otherwise the guess is wrong, or the run will fail
        likely[axis] *= example(sequence.length)
    descriptor = functools.partial(ListJoinDescriptor, axis=axis, is_new_axis=is_new_axis)
    forecast = Forecast.guess(sequence.dtype, tuple(likely))
    return add_forecast_layer(sequence.tensor.network, descriptor, [sequence], [forecast])[0]


def _resized(sequence: Container, length: int) -> Forecast:
    return attrs.evolve(Forecast.like(sequence), sizes=(length,), likely=(example(length),))


def _likely(item: Value) -> Shape | None:
    return item.item_shape if isinstance(item, Container) else example(item.shape)


def _require_type(item: Value, dtype: DataType, containers: Containers) -> None:
    if (item.dtype, containers_of(item)) != (dtype, containers):
        found, wanted = describe(item.dtype, containers_of(item)), describe(dtype, containers)
        raise InvalidLayerError(f"an item is {found}, not {wanted}")


def _container(results: Sequence[Value]) -> Container:
    [result] = results
    assert isinstance(result, Container)
    return result
