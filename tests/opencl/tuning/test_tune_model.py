import pytest

import armpy
from armpy_opencl.tuning import tune
from support.onnx_models import parsed_model


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tune": 5}, "as `budget`"), ({"tuning_file": "b"}, "different files")],
)
def test_an_option_that_contradicts_an_argument_is_refused(options, message):
    with pytest.raises(armpy.BackendError, match=message):
        tune("model.onnx", file="a", options=options)


def test_options_that_repeat_the_arguments_are_taken(opencl, tmp_path):
    network, file = armpy.Network(), tmp_path / "t.json"
    network.add_output("y", -network.add_input("x", armpy.TensorInfo((2,))))
    report = tune(network, budget=5, file=file, options={"tune": "5", "tuning_file": str(file)})
    assert report.file == str(file)


def test_a_loops_body_is_tuned_at_the_shape_that_is_given(opencl, tmp_path):
    model = parsed_model("""
        (float[2, 4] x, float[4, 4] w, int64 steps) => (float[2, 4] y) {
            first = Neg(x)
            y = Loop(steps, "", first) <body = step (int64 i, bool going, float[2, 4] held)
                => (bool on, float[2, 4] next) { on = Identity(going) next = MatMul(held, w) }>
        }""")
    report = tune(model.SerializeToString(), {"x": (3, 4)}, budget=0.01, file=tmp_path / "t.json")
    assert [layer.shapes for layer in report.layers] == ["3x4 * 4x4"]
