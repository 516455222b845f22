import json
from importlib import resources

import numpy as np
import pytest

import armpy
from armpy.layers import ElementwiseDescriptor, RandomUniformDescriptor
from armpy_layer_tests import all_cases


def test_every_record_is_a_case():
    path = resources.files("armpy_layer_tests") / "conformance/mixed_types.json"
    names = {record["name"] for record in json.loads(path.read_bytes())}
    assert len(names & {case.scenario for case in all_cases()}) == 284


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_random_bits_are_the_same_on_every_backend(backend, dtype):
    layer = RandomUniformDescriptor((10_007,), -0.3, 2.5, seed=5, output_type=dtype)
    values = armpy.run_layer(layer, backend=backend)
    assert values.tobytes() == armpy.run_layer(layer, backend="CpuRef").tobytes()
    assert values.dtype.type(-0.3) <= values.min() < values.max() < 2.5
    assert values.astype(float).mean() == pytest.approx(1.1, abs=0.03)


def test_random_values_run_in_a_network(backend):
    network, layer = armpy.Network(), RandomUniformDescriptor((5,), seed=1234567)
    x = network.add_input("x", armpy.TensorInfo((5,)))
    network.add_output("y", x + network.add_layer(layer)[0])
    with armpy.load(network, backends=[backend]) as session:
        first = session.run(np.zeros(5, np.float32))["y"][0]
    assert first == (6457827717110365317 >> 40) / 2**24  # SplitMix64's published first value


def test_a_lambda_reads_like_numpy():
    def formula(a):
        return np.log2(+a) + np.log10(a) + np.exp2(a.astype(np.int32))

    x = np.float32([0.5, 2.5, 8])
    result = armpy.run_layer(ElementwiseDescriptor(formula), x, backend="CpuRef")
    np.testing.assert_allclose(result, formula(x), rtol=1e-6)
    rounded = armpy.run_layer(ElementwiseDescriptor(lambda a: round(a)), x, backend="CpuRef")
    assert rounded.tolist() == [0, 2, 8]


def test_a_lambda_must_show_how_many_inputs_it_has():
    with pytest.raises(armpy.InvalidLayerError, match="name each input"):
        ElementwiseDescriptor(lambda *inputs: inputs[0] + inputs[1])
