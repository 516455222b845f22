import pytest

import armpy
from armpy_opencl.tuning import tune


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
