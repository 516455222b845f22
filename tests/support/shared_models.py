"""Checks a real model against the `.npz` beside it, whose keys are `in:NAME` and `out:NAME`."""

import numpy as np

import armpy


def read_sample(path):
    """A model's recorded inputs and the outputs that its peer gave, each by name."""
    with np.load(path.with_suffix(".npz")) as sample:
        return tuple(
            {key.removeprefix(prefix): sample[key] for key in sample if key.startswith(prefix)}
            for prefix in ("in:", "out:")
        )


def assert_outputs_match(actual, expected, tolerance=1e-4, steps=0):
    """Floats agree within `tolerance` of the largest finite value, and integers within `steps`."""
    assert set(actual) == set(expected)
    for name, wanted in expected.items():
        found = actual[name]
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), name
        if wanted.dtype.kind != "f" and not steps:
            np.testing.assert_array_equal(found, wanted, err_msg=name)
            continue
        largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        allowed = tolerance * largest if wanted.dtype.kind == "f" else steps
        np.testing.assert_allclose(found.astype(float), wanted, rtol=0, atol=allowed, err_msg=name)


def check_model(path, backend, tolerance=1e-4, steps=0):
    """Run a model once on `backend` alone, and compare every output."""
    inputs, expected = read_sample(path)
    with armpy.load(path, backends=[backend]) as session:
        assert_outputs_match(session.run(inputs), expected, tolerance, steps)
