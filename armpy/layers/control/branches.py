"""If: a run chooses one of two bodies."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import attrs

from armpy.errors import InvalidLayerError
from armpy.layers.control.bodies import Body, Function, FunctionBody, Trial
from armpy.layers.control.results import Forecast, ForecastDescriptor, add_forecast_layer
from armpy.layers.control.values import Value
from armpy.network import Network, Tensor
from armpy.sizes import same
from armpy.tensor import DataType


@attrs.frozen
class IfDescriptor(ForecastDescriptor):
    """Takes a condition of one element, and then the inputs that both bodies have.

    Attributes:
        sizes: The bodies get an empty input for each, after the others. It is the first axis.
    """

    then: Body
    otherwise: Body
    sizes: tuple[int, ...] = ()


class Branches:
    """Two functions of the same arguments, each with `count` results. Both are tried at once."""

    def __init__(
        self,
        network: Network,
        then: Function,
        otherwise: Function,
        arguments: Sequence[Value],
        count: int,
    ) -> None:
        self._count = count
        functions = (functools.partial(_counted, each, count) for each in (then, otherwise))
        self._bodies = [FunctionBody(each, (), arguments) for each in functions]
        self._inputs = self._bodies[0].inputs_among(*arguments)
        trials = [Trial(network, body) for body in self._bodies]
        self._forecasts = [[*map(x.forecast, x.results)] for x in trials if x.results is not None]

    @property
    def give_equal_ranks(self) -> bool:
        """Whether both can be built for these shapes, and later layers can suit both at once."""
        ranks = [[len(each.sizes) for each in forecasts] for forecasts in self._forecasts]
        return len(ranks) == 2 and ranks[0] == ranks[1]

    def chosen_by(self, condition: Tensor) -> list[Value]:
        """Add the layer that calls one of them, and return its results."""
        if condition.size != 1:
            raise InvalidLayerError(f"its condition must be a single value, not {condition.info}")
        forecasts = [functools.reduce(_either, x) for x in zip(*self._forecasts, strict=True)]
        forecasts = forecasts or [Forecast.guess(DataType.FLOAT32, ())] * self._count
        if len(self._forecasts) < 2 and condition.network.open_branch_levels:
            forecasts = [each.freed() for each in forecasts]  # the other may fit other shapes
        then, otherwise = self._bodies
        descriptor = functools.partial(
            IfDescriptor, then=then, otherwise=otherwise, sizes=then.sizes
        )
        inputs = [condition, *self._inputs]
        return add_forecast_layer(condition.network, descriptor, inputs, forecasts, self._forecasts)


def _counted(
    function: Function, count: int, network: Network, arguments: Sequence[Value]
) -> Sequence[Value]:
    results = function(network, arguments)
    if len(results) != count:
        raise InvalidLayerError(f"its branch has {len(results)} outputs, not {count}")
    return results


def _either(a: Forecast, b: Forecast) -> Forecast:
    """What holds of a result whichever branch gives it."""
    if len(a.sizes) != len(b.sizes):
        return a.freed()
    sizes = tuple(
        x if x is not None and y is not None and same(x, y) else None
        for x, y in zip(a.sizes, b.sizes, strict=True)
    )
    item_shape = b.item_shape if a.item_shape is None else a.item_shape
    return attrs.evolve(a, sizes=sizes, item_shape=item_shape)
