"""A backend in host memory that opts in to resizing, so that no kernel is compiled."""

import numpy as np
import pytest

import armpy
from armpy import layers, sizes, tensor
from armpy.backend.handles import HostMemory
from armpy.runtime.stages.growing_arenas import REVIEW_INTERVAL
from support.free_models import free_session, only_stage, plan_count


class RunningSum(armpy.IWorkload):
    """It goes through scratch memory, which it fills with NaN afterwards."""

    def configure(self):
        self.backend.configured += 1
        [x] = self.inputs
        self.scratch = [self.backend.memory.create_tensor_handle(x.info)]
        self.shape_for = sizes.evaluator(x.info.shape)

    def reshape(self, values):
        self.backend.on_reshape(values)
        shape = self.shape_for(values)
        handles = (*self.inputs, *self.scratch, *self.outputs)
        self.arrays = [each.array.reshape(-1)[: np.prod(shape)].reshape(shape) for each in handles]

    def run(self):
        x, between, y = self.arrays
        between[...] = x
        np.cumsum(between, self.descriptor.axis, out=y)
        between[...] = np.nan


class CountingMemory(HostMemory):
    room = 1 << 40

    def __init__(self):
        self.allocations = []

    def create_arena(self, nbytes):
        if nbytes > self.room:
            raise armpy.DeviceError("no room")
        self.allocations.append(nbytes)
        return np.full(nbytes, 0xFF, np.uint8)


class Resizing(armpy.TableBackend):
    id = "Resizing"
    resizes = True
    workloads = {layers.CumSumDescriptor: RunningSum}

    def __init__(self):
        super().__init__()
        self.memory, self.configured, self.reshaped = CountingMemory(), 0, []
        self.on_reshape = self.reshaped.append

    def create_tensor_handle_factory(self):
        return self.memory


def sums(x):
    return x.apply(layers.CumSumDescriptor(0)).apply(layers.CumSumDescriptor(1))


@pytest.fixture
def backend():
    return Resizing()


@pytest.fixture
def session(backend):
    return free_session(sums, ("rows", "columns"), backends=backend)


def check(session, rows, columns):
    expected = np.outer(np.arange(1, rows + 1), np.arange(1, columns + 1))
    result = session.run(np.ones((rows, columns), np.float32))["y"]
    np.testing.assert_array_equal(result, expected.astype(np.float32), strict=True)


def test_workloads_are_made_once_and_a_repeated_shape_costs_nothing(backend, session):
    shapes = np.random.default_rng(0).integers(1, 40, (30, 2)).tolist()
    for shape in shapes:
        check(session, *shape)
        check(session, *shape)
    assert (plan_count(session), backend.configured) == (1, 2)
    assert backend.reshaped == [tuple(shape) for shape in shapes for _ in range(2)]


def test_a_growing_size_seldom_allocates_and_the_first_has_no_headroom(backend, session):
    for rows in range(16, 500):
        check(session, rows, 16)
    allocations = backend.memory.allocations
    assert allocations[0] == 3 * 16 * 16 * 4  # a layer's input, scratch and output
    assert len(allocations) <= 10
    assert allocations[-1] <= 1.5 * 3 * 499 * 16 * 4


def test_memory_follows_the_largest_recent_request(session):
    check(session, 512, 512)
    for turn in range(3 * REVIEW_INTERVAL):
        check(session, *((400, 512) if turn % 20 == 0 else (8, 8)))
        assert only_stage(session).arena_bytes == 3 << 20
    for _ in range(2 * REVIEW_INTERVAL):
        check(session, 8, 8)
    assert only_stage(session).arena_bytes <= 1.5 * 3 * 256
    check(session, 512, 512)


def test_a_request_that_fits_only_without_headroom_is_served(backend, session):
    check(session, 8, 8)
    backend.memory.room = 3 * 64 * 64 * 4
    check(session, 64, 64)
    with pytest.raises(armpy.DeviceError, match="no room"):
        check(session, 65, 64)
    check(session, 64, 64)


def test_the_limit_on_memory_is_checked_before_allocating(backend, session, monkeypatch):
    check(session, 8, 8)
    monkeypatch.setattr(tensor, "MAX_BYTES", 1 << 16)
    with pytest.raises(armpy.UnsupportedError, match="the network's tensors need"):
        check(session, 100, 100)
    assert len(backend.memory.allocations) == 1
    check(session, 9, 9)


@pytest.mark.parametrize("following", [(8, 8), (30, 30), (5, 5)])
@pytest.mark.parametrize("calls", [0, 1])
def test_an_interrupted_reshape_leaves_a_usable_stage(backend, session, calls, following):
    check(session, 8, 8)
    left = iter(range(calls))

    def interrupt(values):
        if next(left, None) is None:
            raise KeyboardInterrupt

    backend.on_reshape = interrupt
    with pytest.raises(KeyboardInterrupt):
        check(session, 30, 30)
    backend.on_reshape = backend.reshaped.append
    check(session, *following)


def test_a_stage_that_the_backend_cannot_resize_sees_plain_integers(backend):
    class Plain(armpy.IWorkload):
        def run(self):
            assert not sizes.holds_sizes(self.inputs[0].info)
            np.cumsum(self.inputs[0].array, self.descriptor.axis, out=self.outputs[0].array)

    backend.workloads, backend.can_resize = {layers.CumSumDescriptor: Plain}, lambda _: False
    session = free_session(sums, ("rows", "columns"), backends=backend)
    for shape in (3, 4), (7, 2):
        check(session, *shape)


def test_a_layer_that_the_backend_adds_may_run_as_its_expansion(backend):
    class Sums(armpy.Descriptor):
        def infer(self, inputs):
            return list(inputs)

        def expand(self, inputs, outputs):
            return [sums(*inputs)]

    def merge(layer, uses):
        first = uses.sole_producer(layer.inputs[0], layers.CumSumDescriptor)
        return first and [first.inputs[0].apply(Sums())]

    backend.optimize_subgraph = lambda subgraph: armpy.network.rewrite(subgraph, merge)
    session = free_session(sums, ("rows", "columns"), backends=backend)
    for shape in (3, 4), (17, 20), (1, 2):
        check(session, *shape)
    assert (plan_count(session), len(only_stage(session).workloads)) == (1, 1)


def test_the_same_workloads_serve_fixed_sizes(backend):
    check(free_session(sums, (3, 4), backends=backend), 3, 4)
    assert backend.reshaped == [(), ()]
