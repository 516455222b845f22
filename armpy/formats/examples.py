"""Makes up requests, for importing a model without data."""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from armpy.backend.single_layer import fold_layer
from armpy.errors import ArmpyError, InputError
from armpy.formats.model import Model, Request
from armpy.formats.recorded_model import RecordedModel
from armpy.network import Network, NotConstantError
from armpy.network.recording import Recording
from armpy.sizes import FreeSizes, evaluator, example, index, sizes_in
from armpy.tensor import Array, Shape

#: Tried in turn for the sizes that nobody has named. Most networks take one of them.
LIKELY_SIZES = (128, 512, 640, 16, 1)
#: How often the sizes of one such guess are corrected by what the model compares them with.
_MOST_CORRECTIONS = 3
#: How often a model is imported in search of its other branches.
MOST_TRIALS = 32
#: How many values are tried for the inputs that choose axes.
_MOST_AXIS_CHOICES = 256
#: A bound above this comes from the limit on a tensor's elements, past which nothing runs.
_LARGE = 1 << 14

_Trace = Callable[[Request], Recording]


def example_request(
    model: Model, shapes: Mapping[str, Shape], values: Mapping[str, Array] | None = None
) -> Request:
    """A request with these shapes, and with sizes that the model accepts for all that is left."""
    known, errors = model.complete_shapes(shapes), []
    if known.keys() >= model.inputs.keys():
        return Request(known, values or {})
    named = {
        declared: size
        for name, spec in model.inputs.items()
        for declared, size in zip(spec.shape or (), known.get(name, ()), strict=False)
        if isinstance(declared, str) and declared != "?" and name in shapes
    }
    for likely in LIKELY_SIZES:
        guessed = {}
        for name in (each for each in model.inputs if each not in known):
            if (spec := model.inputs[name]).shape is None:
                raise InputError(f"input {name!r} is {spec}, of unknown rank; give its shape")
            guessed[name] = tuple(
                size if isinstance(size, int) else named.get(size, 1 if is_batch else likely)
                for axis, size in enumerate(spec.shape)
                for is_batch in [(axis == 0 and spec.has_free_batch) or "batch" in str(size)]
            )
        request: Request | None
        request = Request(dict.fromkeys(model.inputs, ()) | known | guessed, values or {})
        for _ in range(1 + _MOST_CORRECTIONS):
            network = Network(fold_layer)
            try:
                model.trace(request, network)
            except NotConstantError:
                return request
            except ArmpyError as error:
                errors.append(error)
            else:
                return request
            if not (request := _corrected(request, network, known)):
                break
    raise InputError(
        f"give the shapes of {', '.join(map(repr, guessed))}: with free sizes of "
        f"{LIKELY_SIZES[0]}, {errors[0]}"
    )


def _corrected(request: Request, failed: Network, known: Mapping[str, Shape]) -> Request | None:
    """The request with one size changed, so that the import's last unequal sizes become equal.

    That finds a size that the file leaves free although its weights fix it, such as a head's.
    """
    sizes = failed.sizes
    unequal = [(size, min(guard.excluded)) for size, guard in sizes.guards() if guard.excluded]
    if not unequal or failed.inputs.keys() < request.shapes.keys():
        return None
    for values in _solutions(sizes, *unequal[-1], [each.example for each in sizes.variables]):
        shapes = {name: evaluator(failed.inputs[name].shape)(values) for name in request.shapes}
        if all(shapes[name] == shape for name, shape in known.items()):
            return attrs.evolve(request, shapes=shapes)
    return None


def _solutions(sizes: FreeSizes, size: int, wanted: int, values: list[int]) -> Iterator[list[int]]:
    """The variables' values, with one input size changed so that `size` is as `wanted`."""
    evaluate = evaluator([size])
    with contextlib.suppress(ArithmeticError):
        gap = wanted - evaluate(values)[0]
        for number, change in itertools.product(range(sizes.input_count), (gap, -gap)):
            changed = [x + change * (at == number) for at, x in enumerate(values)]
            if changed[number] > 0 and evaluate(changed)[0] == wanted:
                yield changed


def with_every_axis(request: Request, trace: _Trace) -> list[Request]:
    """The request, with each of the values that the model takes for the inputs that choose axes.

    Raises:
        NotConstantError: An option depends on a tensor that has too many values to try.
    """
    pending, found, trials = [request], [], 0
    for each in pending:  # it grows meanwhile
        try:
            trace(each)
        except NotConstantError as error:
            choices = _axis_choices(each, error, trace)
            if not choices or (trials := trials + len(choices)) > _MOST_AXIS_CHOICES:
                raise
            pending += choices
        except ArmpyError:
            if each is request:
                raise
        else:
            found.append(each)
    return found or [request]


def _axis_choices(request: Request, error: NotConstantError, trace: _Trace) -> list[Request]:
    """Empty if the tensor is long, or the model takes a value for it that is past every axis."""
    tensor, network = error.tensor, error.tensor.network
    count, label = example(tensor.size), network.next_label(tensor)
    if not tensor.dtype.is_integer or count > 2:
        return []
    tensors = (*network.inputs.values(), *(x for layer in network.layers for x in layer.outputs))
    end = max(x.rank for x in tensors) + count  # an axis may be added for each value

    def given(values: tuple[int, ...]) -> Request:
        return attrs.evolve(request, observed={**request.observed, label: values})

    try:
        trace(given(tuple(range(end, end + count))))
    except NotConstantError:
        pass
    except ArmpyError:
        axes = range(-end if tensor.dtype.limits[0] else 0, end)
        return list(map(given, itertools.product(axes, repeat=count)))
    return []


def unshared_networks(model: Model, first: Recording, trace: _Trace) -> list[Recording]:
    """A network for inputs whose axes of one name differ, if the model takes such.

    Exporters often give one name to sizes that need not agree, such as a height and a width.
    """
    shared = Request.of(first.network)
    request = attrs.evolve(shared, shares_sizes=False)
    if model.input_sizes(request).layout != model.input_sizes(shared).layout:
        with contextlib.suppress(ArmpyError):
            if _independent_sizes(other := trace(request)) > _independent_sizes(first):
                return [other]
    return []


def _independent_sizes(recording: Recording) -> int:
    """How many sizes of the inputs no guard ties to a number or to other sizes."""
    sizes = recording.network.sizes
    simplified = [index(variable) for variable in sizes.variables[: sizes.input_count]]
    return len(sizes.variables_in(list(sizes_in(simplified))))


def covering_networks(
    model: Model,
    requests: Sequence[Request],
    trace: _Trace,
    earlier: Sequence[Recording] = (),
    most_trials: int = MOST_TRIALS,
) -> list[Recording]:
    """Networks for these requests, and for those nearby that fail their guards.

    The latter are the model's other branches, such as for no detections or another sample rate.
    Those that an `earlier` network serves are left out.
    """
    found: list[Recording] = []

    def is_covered(request: Request) -> bool:
        shapes = {**request.shapes, **request.state_shapes}
        candidates = (
            each for each in (*earlier, *found) if set(each.inputs) == request.shapes.keys()
        )
        return any(each.why_unfit(shapes, request.observed) is None for each in candidates)

    distinct: dict[object, Recording] = {}
    for recording in map(trace, requests):
        distinct.setdefault(recording.assumptions, recording)
    found += distinct.values()
    trials = 0 if isinstance(model, RecordedModel) else most_trials
    never_zero: set[object] = set()
    for recording in found:  # it grows meanwhile
        for request, number, value in _neighbours(recording.network):
            variable = (number, *request.observed)  # the same in networks with the same readings
            if not trials or (value == 0 and variable in never_zero) or is_covered(request):
                continue
            trials -= 1
            try:
                other = trace(request)
            except ArmpyError:
                never_zero.update([variable] if value == 0 else [])
                continue
            if number is None or _is_branch(recording.network.sizes, other.network.sizes, number):
                found.append(other)
    return found


class _Neighbour(NamedTuple):
    request: Request
    #: The variable that is changed, if it is just one, and its value.
    number: int | None = None
    value: int | None = None


def _neighbours(network: Network) -> Iterator[_Neighbour]:
    """Requests that differ from the example in one variable, in one reading, or in the states."""
    base = Request.of(network)
    changed = {
        state.name: shape
        for state in network.states
        if state.name in network.outputs
        and (shape := example(network.outputs[state.name].shape)) != state.initial.shape
    }
    if changed.keys() - base.state_shapes.keys():
        yield _Neighbour(Request(base.shapes, state_shapes={**base.state_shapes, **changed}))
    sizes = network.sizes
    for position, reading in sizes.other_readings:
        earlier = {label: base.observed[label] for label in sizes.labels[:position]}
        yield _Neighbour(attrs.evolve(base, observed={**earlier, sizes.labels[position]: reading}))
    # Zero comes last, because the networks for empty inputs are the least important.
    changes = [(n, x) for n in range(len(sizes.variables)) for x in _telling_values(sizes, n)]
    for number, value in sorted(changes, key=lambda x: x[0] < sizes.input_count and not x[1]):
        values = [value if n == number else x.example for n, x in enumerate(sizes.variables)]
        if number >= sizes.input_count:
            readings = sizes.readings[: bisect.bisect_right(sizes.variable_counts, number) + 1]
            with contextlib.suppress(ArithmeticError):
                found = (evaluator(each)(values) for each in readings)
                observed = dict(zip(sizes.labels, found, strict=False))
                yield _Neighbour(attrs.evolve(base, observed=observed), number, value)
        elif value >= 0:
            values = _with_sums_kept(sizes, values) if value == 0 else values
            shapes = {name: evaluator(x.shape)(values) for name, x in network.inputs.items()}
            states = {name: shapes[name] for name in base.state_shapes}
            inputs = {name: shapes[name] for name in base.shapes}
            yield _Neighbour(Request(inputs, state_shapes=states), number, value)


def _with_sums_kept(sizes: FreeSizes, values: list[int]) -> list[int]:
    """Let other sizes follow one that became 0, as a mask's length follows an empty cache."""
    zeros = [at for at, value in enumerate(values) if not value]
    for size, guard in sizes.guards():
        if guard.lowest == guard.highest and len(sizes.variables_in([size])) > 2:
            found = _solutions(sizes, size, int(guard.lowest), values)
            values = next((each for each in found if not any(each[at] for at in zeros)), values)
    return values


def _telling_values(sizes: FreeSizes, number: int) -> list[int]:
    """Values of a variable that are likely to lie on the other side of some guard."""
    value = sizes.variables[number].example
    values = [value + 1, value - 1, 2, 1, 0]
    if number >= sizes.input_count:  # it may have to equal an input's size, unless it is 1
        values += [each.example for each in sizes.variables[: sizes.input_count]]
    if guard := sizes.guard_of(number):
        values += guard.excluded
        values += [int(x) for x in (guard.lowest - 1, guard.highest + 1) if abs(x) < _LARGE]
    return list(dict.fromkeys(values))


def _is_branch(first: FreeSizes, other: FreeSizes, number: int) -> bool:
    """False if the other network serves just one value of the variable, and no special one."""
    before, guard = first.guard_of(number), other.guard_of(number)
    if guard is None or guard.lowest != guard.highest:
        return True
    return guard.lowest in (0, 1, *(before.excluded if before else ()))
