"""ONNX's own node tests, from the installed package: each passes or is refused."""

import collections
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import armpy


def in_float64(case, feeds):
    wide = {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in feeds.items()}
    node_only = ReferenceEvaluator(
        case.model.graph, opsets={"": case.model.opset_import[0].version}
    )
    return node_only.run(None, wide)


def by_onnxruntime(case, feeds):
    onnxruntime = pytest.importorskip("onnxruntime")
    return onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, feeds)


#: Cases whose stored answers are themselves off. They are held, at their own tolerance, to another
#: source, and do not count as passed.
DISPUTED = {
    # The stored answers carry the rounding errors of float16 or float32 arithmetic.
    "test_attention_4d_causal_fp16": in_float64,
    "test_dft_inverse": in_float64,
    "test_dft_inverse_opset19": in_float64,
    # The stored answer counts a window's overhang beyond the pads as padding.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": by_onnxruntime,
}
#: The stored answers of these cases are one draw of NumPy's generator, so only their shapes and
#: types are checked here. They do not count as passed either.
RANDOM = re.compile(r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?")


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in collect_testcases()}


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def flattened(outputs):
    """All the arrays, and for each output its length, "tensor", or None if it is absent."""
    lists = [x if isinstance(x, list) else [] if x is None else [x] for x in outputs]
    nesting = [len(x) if isinstance(x, list) else x if x is None else "tensor" for x in outputs]
    return [np.asarray(array(x)) for each in lists for x in each], nesting


def assert_close(actual, expected, case):
    """ONNX's runner allows bfloat16 two steps, whatever the case says."""
    rtol = max(case.rtol, 2**-6) if actual.dtype.name == "bfloat16" else case.rtol
    assert actual.shape == expected.shape
    if actual.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, case.atol)


def outcome(case, cases, **choice):
    plain = case.name.removesuffix("_expanded")
    try:
        prepared = armpy.onnx_backend.prepare(case.model, **choice)
        results = [prepared.run(inputs) for inputs, _ in case.data_sets]
    except armpy.UnsupportedError:
        return "refused"
    for actuals, (inputs, outputs) in zip(results, case.data_sets, strict=True):
        (actuals, nesting), (outputs, expected_nesting) = flattened(actuals), flattened(outputs)
        assert nesting == expected_nesting
        assert [each.dtype for each in actuals] == [each.dtype for each in outputs]
        if RANDOM.fullmatch(plain):
            assert [each.shape for each in actuals] == [each.shape for each in outputs]
            return "random"
        if plain in DISPUTED:
            feeds = dict(zip(prepared.session.inputs, map(array, inputs), strict=True))
            outputs = DISPUTED[plain](cases[plain], feeds)
        for actual, expected in zip(actuals, outputs, strict=True):
            assert_close(actual, expected, case)
    return "disputed" if plain in DISPUTED else "passed"


def check_all(cases, capsys, at_least, **choice):
    counts, faults = collections.Counter(), []
    for name, case in cases.items():
        try:
            counts[outcome(case, cases, **choice)] += 1
        except Exception as error:
            faults.append(f"{name}: {error!r:.300}")
    with capsys.disabled():
        print(f"\nONNX node tests on {choice['backends'][0]}: {dict(counts)}, {len(faults)} failed")
    assert not faults, "\n".join(faults)
    assert counts["passed"] >= at_least


@pytest.mark.long
def test_on_the_reference(cases, capsys):
    check_all(cases, capsys, 2150, backends=["CpuRef"])


@pytest.mark.slow
def test_on_the_device_alone(cases, capsys, opencl):
    # Separate launches let the cases share compiled kernels. A device may lack float64.
    check_all(cases, capsys, 2050, backends=[opencl], options={opencl: {"single_launch": False}})
