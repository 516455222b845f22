"""Checks a model on some backends against another backend, or against stored outputs."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from armpy.analysis.differences import Difference, Tolerance, measure
from armpy.analysis.observing import ExposedModel, LayerOutput
from armpy.analysis.sample_inputs import sample_inputs
from armpy.backend import IBackend
from armpy.backend.registry import BackendChoice, BackendOptions, choose_backends
from armpy.errors import BackendError, InputError
from armpy.formats import Model, ModelSource, read_model
from armpy.runtime import Session
from armpy.runtime.inputs import named_inputs
from armpy.tensor import Array

_log = logging.getLogger("armpy")
_progress = logging.getLogger("armpy.progress")


@attrs.frozen(repr=False)
class Comparison:
    """The result of `compare`. It is true if everything agrees."""

    backends: list[str]
    #: The reference's id, or None for stored values.
    reference: str | None
    #: Each layer's output, in the model's order, from a run in which nothing is fused.
    layers: list[Difference]
    #: The model's outputs, from an ordinary, fully optimised run.
    outputs: list[Difference]
    #: Which run these come from: 2 if a model with state has passed its first.
    run: int = 1

    @property
    def first_divergence(self) -> Difference | None:
        return next((each for each in (*self.layers, *self.outputs) if each.problem), None)

    def __bool__(self) -> bool:
        return self.first_divergence is None

    def __repr__(self) -> str:
        first = self.first_divergence
        verdict = f"{first.layer!r} diverges: {first.problem}" if first else "all agree"
        return f"<Comparison of {len(self.layers)} layers, {len(self.outputs)} outputs: {verdict}>"


def compare(
    model: ModelSource,
    backends: BackendChoice = None,
    options: BackendOptions = None,
    *,
    reference: str | IBackend | Mapping[str, Array] = "CpuRef",
    inputs: Any = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    tolerance: Tolerance = Tolerance(),  # noqa: B008 - it is frozen
) -> Comparison:
    """Run a model on `backends`, with their `options`, and check it against a reference.

    The reference is a backend, or arrays by the name of an output, a tensor or a layer; among them,
    `out:NAME` is an output and `in:NAME` an input. Inputs that are not given are seeded.
    """
    parsed, tested = read_model(model), choose_backends(backends, options)
    if isinstance(reference, Mapping):
        stored = {key: np.asarray(values) for key, values in reference.items()}
        keys = {f"in:{name}": name for name in (*parsed.inputs, *parsed.optional_inputs)}
        beside = {name: stored.pop(key) for key, name in keys.items() if key in stored}
        given = named_inputs(parsed, beside if inputs is None else inputs)
        inputs = sample_inputs(parsed, given, shapes)
        result = _against_stored(parsed, tested, stored, inputs, tolerance)
        if not result and len(inputs) > len(given):
            _log.warning("some inputs are made up; give those that led to the stored values")
        return result
    [trusted] = choose_backends([reference])
    if (tested[0].id, tested[0].options) == (trusted.id, trusted.options):
        raise BackendError(
            f"{trusted.id} would be compared with itself; name another backend or stored outputs"
        )
    inputs = sample_inputs(parsed, inputs, shapes)
    return _against_backend(parsed, tested, trusted, inputs, tolerance)


def _against_backend(
    model: Model, tested: list[IBackend], trusted: IBackend, inputs: Any, tolerance: Tolerance
) -> Comparison:
    exposed = ExposedModel(model)
    ids = [each.id for each in tested]
    _progress.info("loading the model on %s and on %s", ids[0], trusted.id)
    with (
        Session(exposed, [trusted]) as reference,
        Session(exposed, tested) as unfused,
        Session(model, tested) as optimized,
    ):
        # The second run reads the state that the first one wrote.
        for run in (1, 2):
            _progress.info("comparing run %d", run)
            expected = reference.run(inputs)
            wanted = {each.tensor: each.values for each in exposed.layer_outputs(expected)}
            layers = _differences(exposed.layer_outputs(unfused.run(inputs)), wanted, tolerance)
            outputs = _differences(_outputs(optimized, inputs), expected, tolerance)
            result = Comparison(ids, trusted.id, layers, outputs, run)
            if not (result and exposed.has_state):
                break
    return result


def _against_stored(
    model: Model,
    tested: list[IBackend],
    stored: Mapping[str, Array],
    inputs: Any,
    tolerance: Tolerance,
) -> Comparison:
    """`stored` holds no inputs."""
    if not stored:
        raise InputError("the stored arrays hold no output to compare with")
    keys = {f"out:{name}": name for name in model.outputs} | {name: name for name in model.outputs}
    inner = {key: values for key, values in stored.items() if key not in keys}
    layers = []
    if inner:
        _progress.info("running each layer")
        exposed = ExposedModel(model)
        with Session(exposed, tested) as session:
            found = exposed.layer_outputs(session.run(inputs))
        # A layer's name stands for its first output, unless a tensor has that name.
        tensors = {x.layer: x.tensor for x in reversed(found)} | {x.tensor: x.tensor for x in found}
        if unknown := [key for key in inner if key not in tensors]:
            raise InputError(
                f"the model computes no output, tensor or layer named {unknown[0]!r}; "
                f"its outputs are {', '.join(map(repr, model.outputs))}"
            )
        layers = _differences(found, {tensors[key]: x for key, x in inner.items()}, tolerance)
    _progress.info("running the optimised model")
    expected = {keys[key]: values for key, values in stored.items() if key in keys}
    with Session(model, tested) as session:
        outputs = _differences(_outputs(session, inputs), expected, tolerance)
    return Comparison([each.id for each in tested], None, layers, outputs)


def _outputs(session: Session, inputs: Any) -> list[LayerOutput]:
    return [
        LayerOutput(name, "output", name, values, session.outputs[name].quantization)
        for name, values in session.run(inputs).items()
    ]


def _differences(
    found: Sequence[LayerOutput], expected: Mapping[str, Array], tolerance: Tolerance
) -> list[Difference]:
    return [
        Difference(
            each.layer,
            each.kind,
            each.tensor,
            *measure(each.values, expected[each.tensor], tolerance, bool(each.quantization)),
        )
        for each in found
        if each.tensor in expected
    ]
