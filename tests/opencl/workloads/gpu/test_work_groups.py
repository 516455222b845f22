"""The kernels whose work-items cooperate, at sizes that leave their groups partly empty."""

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy_opencl.execute import binding

RANDOM = np.random.default_rng(0)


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
