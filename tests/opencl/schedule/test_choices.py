"""Which choice a product is given, and that each kind of choice computes the right values."""

import json

import attrs
import pytest

import armpy
from armpy import layers
from armpy_opencl.schedule.choices import Choice, problem_key
from armpy_opencl.workloads.schedules import WorkloadBySchedule
from support.products import (
    ARITHMETIC,
    CONVOLUTIONS,
    MATRICES,
    MORE_CONVOLUTIONS,
    assert_matches_reference,
    random_values,
)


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
    forced = backend.forcing({problem_key(descriptor, infos): choice})
    plan = assert_matches_reference(forced, descriptor, x, weights)
    return [layer.descriptor for layer in plan.stages[0].network.layers]


@pytest.mark.long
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
    assert (scheduled[-1].tiling.size, scheduled[-2].tile_vectors) == (2, 1)


def test_a_choice_that_is_not_offered_gives_way_to_the_default(opencl):
    backend = armpy.get_backend(opencl, {"schedule": "gpu"})
    descriptor, x, weights, infos = problem("grouped", "float")
    [scheduled] = run_choice(backend, Choice("winograd4", (99, 7)), descriptor, x, weights, infos)
    assert scheduled.choice == backend.scheduler.candidates(descriptor, infos)[0]


def test_a_choice_survives_json():
    choice = Choice("direct", (8, 2), (16, 16), local=True)
    assert Choice(**json.loads(json.dumps(attrs.asdict(choice)))) == choice
