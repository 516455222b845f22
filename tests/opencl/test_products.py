"""The tiled kernels on every target, at sizes that leave partial tiles and several tasks."""

import json

import attrs
import numpy as np
import pytest

import armpy
from armpy import layers
from armpy_opencl.schedule.choices import Choice, problem_key
from armpy_opencl.workloads.schedules import WorkloadBySchedule

PAD = ((1, 2), (2, 0))
# input shape, weights shape, fields
CONVOLUTIONS = {
    "general": ((2, 19, 23, 67), (70, 3, 2, 67), {"padding": PAD, "dilation": (2, 3)}),
    "shallow": ((2, 21, 17, 3), (70, 3, 5, 3), {"padding": PAD, "stride": (2, 3)}),
    "grouped": ((1, 9, 11, 21), (210, 1, 1, 7), {"groups": 3}),
    "depthwise": ((2, 13, 30, 37), (37, 3, 3, 1), {"groups": 37, "padding": PAD, "stride": 2}),
    "wide_depthwise": ((1, 3, 40, 5), (10, 2, 11, 1), {"groups": 5, "padding": PAD}),
}
MORE_CONVOLUTIONS = {"aligned": ((2, 9, 11, 20), (128, 3, 3, 20), {"padding": PAD})}
MATRICES = {"batched": ((3, 41, 67), (2, 1, 67, 70)), "row": ((1, 1028), (1028, 70))}
# input type, weights type, zero points
ARITHMETIC = {
    "float": ("float32", "float32", None),
    "int8": ("int8", "int8", (-7, 0)),
    "uint8": ("uint8", "uint8", (131, 90)),
}


@pytest.fixture(params=["avx512", "avx2", "portable128", "gpu"])
def gpu_acc(opencl, request):
    options = {"schedule": "cpu", "target": request.param}
    try:
        return armpy.get_backend(opencl, {"schedule": "gpu"} if request.param == "gpu" else options)
    except armpy.BackendError as error:
        pytest.skip(str(error))


def random_values(shape, dtype, seed):
    generator = np.random.default_rng(seed)
    if dtype == "float32":
        return generator.standard_normal(shape, np.float32)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_matches_reference(backend, descriptor, x, weights):
    """Runs the layer with a bias, a residual and a ReLU after it, and returns the plan."""
    network = armpy.Network()
    sums = network.add_input("x", armpy.TensorInfo(x.shape, x.dtype)).apply(descriptor, weights)
    bias = random_values(sums.shape[-1:], sums.dtype, 2) // 4
    residual = random_values(sums.shape, sums.dtype, 3) // 4
    network.add_output("y", np.maximum(sums + bias + residual, 0))
    plan = armpy.optimize(network, [backend])
    session = armpy.load(plan)
    assert len(session.placement) == 1
    actual, expected = session.run(x)["y"], armpy.load(network, "CpuRef").run(x)["y"]
    tolerance = 1e-5 * expected.max() if sums.dtype.is_float else 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    return plan


@pytest.mark.parametrize("arithmetic", ARITHMETIC)
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution(gpu_acc, case, arithmetic):
    input_shape, weights_shape, fields = CONVOLUTIONS[case]
    input_type, weights_type, zero_points = ARITHMETIC[arithmetic]
    assert_matches_reference(
        gpu_acc,
        layers.Convolution2dDescriptor(zero_points=zero_points, **fields),
        random_values(input_shape, input_type, 0),
        random_values(weights_shape, weights_type, 1),
    )


@pytest.mark.parametrize("arithmetic", ARITHMETIC)
@pytest.mark.parametrize("weights_shape", [(67, 70), (2, 1, 67, 70)])
def test_matrix_product(gpu_acc, weights_shape, arithmetic):
    input_type, weights_type, zero_points = ARITHMETIC[arithmetic]
    assert_matches_reference(
        gpu_acc,
        layers.BatchMatMulDescriptor(zero_points=zero_points),
        random_values((3, 41, 67), input_type, 0),
        random_values(weights_shape, weights_type, 1),
    )


@pytest.mark.parametrize(("shape", "size"), [((2, 21, 18, 67), 4), ((1, 7, 6, 211), 2)])
def test_winograd(gpu_acc, shape, size):
    x = random_values(shape, "float32", 0)
    weights = random_values((shape[-1] + 3, 3, 3, shape[-1]), "float32", 1)
    plan = assert_matches_reference(
        gpu_acc, layers.Convolution2dDescriptor(padding=PAD), x, weights
    )
    assert plan.stages[0].network.layers[-1].descriptor.size == size


def test_winograd_can_be_turned_off(opencl):
    backend = armpy.get_backend(opencl, {"winograd": False, "schedule": "cpu"})
    x, weights = (random_values(s, "float32", 0) for s in [(2, 21, 18, 67), (70, 3, 3, 67)])
    plan = assert_matches_reference(backend, layers.Convolution2dDescriptor(), x, weights)
    assert [each.descriptor.kind for each in plan.stages[0].network.layers] == ["TiledConvolution"]


def problem(case, arithmetic):
    input_type, weights_type, zero_points = ARITHMETIC[arithmetic]
    if case in MATRICES:
        shapes, descriptor = MATRICES[case], layers.BatchMatMulDescriptor(zero_points=zero_points)
    else:
        *shapes, fields = (CONVOLUTIONS | MORE_CONVOLUTIONS)[case]
        descriptor = layers.Convolution2dDescriptor(zero_points=zero_points, **fields)
    x, weights = random_values(shapes[0], input_type, 0), random_values(shapes[1], weights_type, 1)
    infos = [
        armpy.TensorInfo(x.shape, x.dtype),
        armpy.TensorInfo(weights.shape, weights.dtype, constant=True),
    ]
    return descriptor, x, weights, infos


def run_choice(backend, choice, descriptor, x, weights, infos):
    """Returns the descriptors that the choice was scheduled as."""
    backend.scheduler.choices[problem_key(descriptor, infos)] = choice
    try:
        plan = assert_matches_reference(backend, descriptor, x, weights)
    finally:
        backend.scheduler.choices.clear()
    return [layer.descriptor for layer in plan.stages[0].network.layers]


@pytest.mark.parametrize(
    ("case", "arithmetic", "algorithm", "tile", "local"),
    [
        ("general", "float", "direct", (8, 2), True),
        ("general", "uint8", "split", (4, 1), False),
        ("aligned", "int8", "direct", (8, 1), True),
        ("aligned", "float", "direct", (4, 2), False),
        ("aligned", "float", "split", (1, 1), False),
        ("aligned", "float", "winograd2", (4, 1), True),
        ("shallow", "uint8", "direct", (4, 1), True),
        ("grouped", "float", "direct", (4, 1), True),
        ("batched", "float", "direct", (4, 1), True),
        ("row", "int8", "split", (1, 1), False),
        ("depthwise", "uint8", "depthwise", (2, 1), False),
    ],
)
def test_gpu_choice(opencl, case, arithmetic, algorithm, tile, local):
    backend = armpy.get_backend(opencl, {"schedule": "gpu"})
    descriptor, x, weights, infos = problem(case, arithmetic)
    offered = backend.scheduler.candidates(descriptor, infos)
    fitting = [c for c in offered if (c.algorithm, c.tile, c.local) == (algorithm, tile, local)]
    if not fitting:
        pytest.skip("the device's limits rule this choice out")
    scheduled = run_choice(backend, fitting[-1], descriptor, x, weights, infos)
    assert fitting[-1] in [getattr(each, "choice", None) for each in scheduled]


def test_a_staged_group_shrinks_to_the_kernels_own_limit(opencl, monkeypatch):
    monkeypatch.setattr(WorkloadBySchedule, "work_group_limit", 12)
    backend = armpy.get_backend(opencl, {"schedule": "gpu"})
    choice = Choice("direct", (4, 1), (8, 8), local=True)
    [scheduled] = run_choice(backend, choice, *problem("aligned", "float"))
    assert scheduled.choice == choice


def test_cpu_choice_sets_the_algorithm_and_the_tile(opencl):
    backend = armpy.get_backend(opencl, {"schedule": "cpu"})
    scheduled = run_choice(backend, Choice("winograd2", (0, 1)), *problem("aligned", "float"))
    assert (scheduled[-1].size, scheduled[-2].tile_vectors) == (2, 1)


def test_a_choice_that_is_not_offered_gives_way_to_the_default(opencl):
    backend = armpy.get_backend(opencl, {"schedule": "gpu"})
    descriptor, x, weights, infos = problem("grouped", "float")
    [scheduled] = run_choice(backend, Choice("winograd4", (99, 7)), descriptor, x, weights, infos)
    assert scheduled.choice == backend.scheduler.candidates(descriptor, infos)[0]


def test_a_choice_survives_json():
    choice = Choice("direct", (8, 2), (16, 16), local=True)
    assert Choice(**json.loads(json.dumps(attrs.asdict(choice)))) == choice
