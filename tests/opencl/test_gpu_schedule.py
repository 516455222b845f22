"""The gpu family of every layer but the products, at sizes that leave groups partly empty."""

import re
from pathlib import Path

import numpy as np
import pytest

import armpy
import armpy_opencl
from armpy import layers
from armpy_opencl.execute import binding

RANDOM = np.random.default_rng(0)


@pytest.fixture
def gpu(opencl):
    return armpy.get_backend(opencl, {"schedule": "gpu", "target": "portable128"})


@pytest.mark.parametrize(
    "shape", [(1, 2_000_004, 1), (700, 20, 1), (3, 1001, 1), (2, 100_001, 3), (2, 49, 332)]
)
def test_teams_sum_with_all_digits(gpu, shape):
    x = RANDOM.uniform(0.1, 0.11, shape).astype(np.float32)
    total = armpy.run_layer(layers.ReduceDescriptor("sum", (1,)), x, backend=gpu)
    np.testing.assert_allclose(total, x.sum(1, np.float64), rtol=5e-7)


def test_a_team_keeps_a_nan_from_any_member_to_itself(gpu):
    x = -RANDOM.uniform(1, 2, (80, 40)).astype(np.float32)
    x[2 * np.arange(40), np.arange(40)] = np.nan
    largest = armpy.run_layer(layers.ReduceDescriptor("max", (1,)), x, backend=gpu)
    np.testing.assert_array_equal(largest, x.max(1))


@pytest.mark.parametrize("shape", [(1, 100_004), (37, 20), (5, 1001), (3, 1)])
def test_softmax_rows(gpu, shape):
    x = RANDOM.normal(0, 3, shape).astype(np.float32)
    powers = np.exp(x.astype(np.float64))
    result = armpy.run_layer(layers.SoftmaxDescriptor(), x, backend=gpu)
    np.testing.assert_allclose(result, powers / powers.sum(1, keepdims=True), rtol=5e-6)


@pytest.mark.parametrize("shape", [(3, 33, 70), (2, 8, 44), (2, 5, 43)])
def test_transposes(gpu, shape):
    x = RANDOM.normal(size=shape).astype(np.float32)
    result = armpy.run_layer(layers.TransposeDescriptor((0, 2, 1)), x, backend=gpu)
    np.testing.assert_array_equal(result, x.transpose(0, 2, 1))


def test_groups_shrink_to_a_built_kernels_own_limit(gpu, monkeypatch):
    groups = []

    class Limited(binding.cl.Kernel):
        def get_work_group_info(self, asked, device):
            if asked == binding.cl.kernel_work_group_info.WORK_GROUP_SIZE:
                return 48
            return super().get_work_group_info(asked, device)

    def enqueue(queue, kernel, global_size, local_size, run=binding.cl.enqueue_nd_range_kernel):
        groups.append(local_size)
        return run(queue, kernel, global_size, local_size)

    monkeypatch.setattr(binding.cl, "Kernel", Limited)
    monkeypatch.setattr(binding.cl, "enqueue_nd_range_kernel", enqueue)
    x = RANDOM.integers(-99, 99, (3, 400)).astype(np.float32)
    total = armpy.run_layer(layers.ReduceDescriptor("sum", (1,)), x, backend=gpu)
    np.testing.assert_array_equal(total, x.sum(1))
    assert set(groups) == {(32,)}


def test_rounded_quotients_are_right_where_division_is_two_ulp_off(gpu, monkeypatch):
    build = gpu.device.programs.get
    monkeypatch.setattr(gpu.ledger, "checks", False)  # their kernels do not divide

    def get(source):
        inexact, count = re.subn(r"= (.+ / v\d+);", r"= as_float4(as_int4(\1) - 2);", source)
        assert count
        return build(inexact)

    monkeypatch.setattr(gpu.device.programs, "get", get)
    b = RANDOM.uniform(-9, 9, (500, 1)).astype(np.float32)
    b[:100] = np.ceil(np.abs(b[:100]))
    a = b * np.arange(1, 401, dtype=np.float32) / 2
    layer = layers.ElementwiseDescriptor(lambda a, b: np.rint(a / b) + 1000 * (a // b))
    result = armpy.run_layer(layer, a, b, backend=gpu)
    np.testing.assert_array_equal(result, np.rint(a / b) + 1000 * np.floor(a / b))


@pytest.mark.parametrize(
    ("layer", "inputs"),
    [
        (layers.CumSumDescriptor(), lambda n: [armpy.TensorInfo((n,))]),
        (layers.TopKDescriptor(9), lambda n: [armpy.TensorInfo((2, n), "float16")]),
        (
            layers.ScatterNdDescriptor("add"),
            lambda n: [*map(armpy.TensorInfo, [(9,), (n, 1), (n,)], ["int32"] * 3)],
        ),
    ],
)
def test_a_walk_that_could_outlast_a_watchdog_is_refused(opencl, gpu, layer, inputs):
    short, long = (armpy.WorkloadInfo(inputs(n), layer.infer(inputs(n))) for n in (10**6, 10**7))
    assert gpu.why_unsupported(layer, short) is None
    assert "watchdog" in gpu.why_unsupported(layer, long)
    assert armpy.get_backend(opencl, {"schedule": "cpu"}).why_unsupported(layer, long) is None


def test_no_template_uses_a_type_name_that_opencl_reserves_and_pocl_allows():
    templates = list(Path(armpy_opencl.__file__).with_name("kernels").rglob("*.mako"))
    code = re.sub("##.*", "", "".join(each.read_text() for each in templates))
    assert "__kernel" in code
    assert not re.findall(r"\b(?:quad\d*|complex|imaginary|bool\d+|half\d+)\b", code)
