"""Models that take or give sequences and optional values can be analysed."""

import numpy as np

from armpy import analysis
from armpy.analysis.flattening import flattened
from armpy.formats.saved import convert
from support.onnx_models import parsed_model

MODEL = parsed_model("""
    (seq(float[n]) s, optional(float[2]) x) => (seq(float[?]) y, optional(float[2]) z) {
        row = OptionalGetElement(x)
        negated = Neg(row)
        y = SequenceInsert(s, negated)
        z = Optional<type = float[2]>()
    }""").SerializeToString()
SHAPES = {"s": (5,)}


def test_each_tensor_of_a_sequence_is_compared(opencl):
    result = analysis.compare(MODEL, opencl, shapes=SHAPES)
    names = [each.tensor for each in result.outputs]
    assert result
    assert names == ["y (length)", "y[0]", "y[1]", "y[2]", "y[3]", "z (absent)"]


def test_a_sequence_is_made_up_for_a_profile_and_keeps_its_declared_shape():
    assert analysis.profile(MODEL, "CpuRef", shapes=SHAPES).layers
    assert analysis.inspect(MODEL, "CpuRef", shapes=SHAPES).inputs["x"].shape == (2,)


def test_the_length_of_a_sequence_is_never_shown_as_a_shape(tmp_path):
    report = analysis.inspect(MODEL, "CpuRef")
    assert (report.outputs["y"].shape, report.example) == (("?",), {})
    assert convert(MODEL, tmp_path / "m", [SHAPES]) == [{}]


def test_an_empty_sequence_differs_from_an_absent_one():
    arrays, _ = flattened({"a": [], "b": None, "c": np.float32(1)}, {})
    assert arrays == {"a (length)": 0, "b (absent)": True, "c": 1}
