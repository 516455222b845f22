"""Each of the harness's checks fires on a backend with the fault that it looks for."""

from functools import partial

import attrs
import numpy as np
import pytest

import armpy
from armpy.layers import ElementwiseUnaryDescriptor
from armpy_layer_tests import LayerCase, Refusal, Status, run_case

NEG = ElementwiseUnaryDescriptor("neg")
CASE = LayerCase("small", NEG, [np.float32([1, 0, -3])], [-1, 0, 3])


def negate(workload, x, y):
    np.negative(x, out=y)


def backend_that(run=negate, configure=None):
    class Workload(armpy.IWorkload):
        runs = 0

        def configure(self):
            if configure:
                configure(self, self.inputs[0].array)

        def run(self):
            self.runs += 1
            run(self, self.inputs[0].array, self.outputs[0].array)

    class Faulty(armpy.TableBackend):
        id = "Faulty"
        workloads = {ElementwiseUnaryDescriptor: Workload}

    return Faulty()


def failure(case, backend):
    result = run_case(case, backend)
    assert result.status is Status.FAILED
    assert not result
    return result.message


@pytest.mark.parametrize("in_place", [None, 0])
def test_a_sound_backend_passes(in_place):
    result = run_case(attrs.evolve(CASE, in_place=in_place), backend_that())
    assert result.passed
    assert result.actual[0].tolist() == [-1, 0, 3]


def test_a_failure_shows_the_elements_and_how_to_rerun():
    result = run_case(CASE, backend_that(lambda _, x, y: np.copyto(y, -abs(x))))
    assert str(result).splitlines() == [
        "ElementwiseUnary/small/float32 on Faulty: failed",
        "output 0 is wrong in 1 of 3 elements",
        "  at [2]: -3.0, expected 3.0",
        "Rerun: armpy layer-tests --backend Faulty -k ElementwiseUnary/small/float32",
    ]


@pytest.mark.parametrize("dtype", [each for each in armpy.DataType if not each.is_storage_only])
def test_an_unwritten_element_is_found_even_where_zero_is_expected(dtype):
    case = LayerCase("zeros", NEG, [np.zeros(3, dtype.numpy)], [0, 0, 0])
    message = failure(case, backend_that(lambda _, x, y: y[:2].fill(0)))
    assert "seems unwritten, in 1 of 3" in message


def test_a_modified_input_is_found():
    def run(_, x, y):
        y[...] = np.negative(x, out=x)

    assert "input 0 was modified" in failure(CASE, backend_that(run))


@pytest.mark.parametrize(
    "run",
    [
        lambda workload, x, y: np.copyto(y, -x + 1e-6 * (workload.runs - 1)),
        lambda workload, x, y: np.negative(x, out=y, where=workload.runs == 1),
    ],
    ids=["drifts", "runs-once"],
)
def test_a_second_execution_must_be_the_same(run):
    assert "differs in a second execution" in failure(CASE, backend_that(run))


def test_only_constants_may_be_read_while_configuring():
    backend = backend_that(
        lambda workload, x, y: np.copyto(y, workload.result),
        configure=lambda workload, x: setattr(workload, "result", -x),
    )
    assert "is wrong" in failure(CASE, backend)
    assert run_case(attrs.evolve(CASE, inputs=[CASE.inputs[0].as_constant()]), backend)


def test_a_fault_in_place_is_found():
    def run(_, x, y):
        y[...] = 0
        y -= x

    assert run_case(CASE, backend_that(run))
    assert "is wrong" in failure(attrs.evolve(CASE, in_place=0), backend_that(run))


def test_true_must_be_the_byte_one():
    case = LayerCase("true", ElementwiseUnaryDescriptor("logical_not"), [[False]], [True])
    message = failure(case, backend_that(lambda _, x, y: y.view(np.uint8).fill(255)))
    assert "255, expected 1" in message


def raising(error):
    def run(*_):
        raise error

    return backend_that(run)


def test_support_must_be_delivered():
    assert "claimed but not delivered: no" in failure(CASE, raising(armpy.UnsupportedError("no")))


def test_a_crash_is_a_failure_with_its_traceback():
    assert "KeyError: 'tile'" in failure(CASE, raising(KeyError("tile")))


def test_unsupported_has_a_reason_and_is_not_a_pass():
    case = LayerCase("flat", armpy.layers.ReshapeDescriptor((1,)), [np.float32([[1]])], [1])
    result = run_case(case, backend_that())
    assert (result.status, result.passed) == (Status.UNSUPPORTED, False)
    assert "no workload for Reshape" in result.message


def test_a_refusal_needs_the_right_error_and_words():
    case = attrs.evolve(CASE, expected=Refusal("too big", armpy.InputError))
    assert run_case(case, raising(armpy.InputError("it is too big")))
    assert "expected InputError" in failure(case, raising(armpy.InputError("it is odd")))
    assert "expected InputError" in failure(case, raising(ValueError("it is too big")))
    assert "nothing was raised" in failure(case, backend_that())


def test_a_factory_must_validate(monkeypatch):
    backend = backend_that()
    case = attrs.evolve(CASE, inputs=CASE.inputs * 2, expected=Refusal("takes 1 inputs"))
    assert run_case(case, backend)
    workload = backend.workloads[ElementwiseUnaryDescriptor]
    monkeypatch.setattr(backend, "create_workload", partial(workload, backend=backend))
    assert "nothing was raised" in failure(case, backend)
