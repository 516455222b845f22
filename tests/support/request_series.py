"""Helpers for tests that give one session a series of requests, and count its plans."""

import numpy as np


def arrays(request):
    """A request's inputs. A tuple gives random float32 of that shape, and integers are int64."""

    def array(value):
        if isinstance(value, tuple):
            return np.random.default_rng(value).standard_normal(value, np.float32)
        if isinstance(value, np.ndarray | np.generic):
            return np.asarray(value)
        value = np.array(value)
        return value.astype(np.float32) if value.dtype == np.float64 else value

    return [array(each) for each in request]


def plans_of(session):
    return [kept.loaded.plan for kept in session._engine.open().plans]


def assert_one_plan(session):
    plans = plans_of(session)
    assert len(plans) == 1, plans[-1].network.sizes.describe_guards()


def layer_kinds(session):
    """The kinds of layer that the latest plan runs."""
    stages = plans_of(session)[0].stages
    return {layer.descriptor.kind for stage in stages for layer in stage.network.layers}


def reading_count(session):
    """How often a run of the latest plan stops to read sizes back."""
    return len(plans_of(session)[0].network.sizes.readings)
