"""A backend with only an id, layer support and a workload factory."""

from pathlib import Path

import numpy as np

import armpy
from armpy_layer_tests import Status, all_cases, run_case

DIGITS = Path(__file__).parents[2] / "docs/examples/digits.onnx"


class Transpose(armpy.IWorkload):
    def run(self):
        self.outputs[0].array[...] = self.inputs[0].array.transpose(self.descriptor.permutation)


class Support(armpy.ILayerSupport):
    def why_unsupported(self, descriptor, info):
        plain = info.inputs and info.inputs[0].quantization == info.outputs[0].quantization
        return None if descriptor.kind == "Transpose" and plain else "it only transposes"


class Factory(armpy.IWorkloadFactory):
    def create_workload(self, queue):
        queue.validate()
        if reason := Support().why_unsupported(queue.descriptor, queue.info):
            raise armpy.UnsupportedError(reason)
        return Transpose(queue)


class Bare(armpy.IBackend):
    id = "Bare"

    def get_layer_support(self):
        return Support()

    def create_workload_factory(self):
        return Factory()


def test_it_fails_no_layer_test():
    results = [run_case(case, Bare()) for case in all_cases()]
    assert [str(each) for each in results if each.status is Status.FAILED] == []
    assert any(each.actual for each in results if each.passed)


def test_it_shares_a_model():
    x = np.random.default_rng(0).random((2, 1, 8, 8), np.float32)
    split, whole = armpy.load(DIGITS, [Bare(), "CpuRef"]), armpy.load(DIGITS, ["CpuRef"])
    np.testing.assert_allclose(*(s.run(x)["probabilities"] for s in (split, whole)), rtol=1e-5)
    assert {"Bare", "CpuRef"} == {layer.backend for layer in split.placement}
