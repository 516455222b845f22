"""Every operator has a test, and one whose inputs or options do not fit is refused by name."""

import re
from pathlib import Path

import pytest

import armpy
from armpy.formats.tflite.registration import BUILTIN_OPERATORS
from support.tflite_builder import options, single_operator
from support.tflite_cases import BLOCK, IMAGE, TANH, WHOLE, X, case, custom, real, strided, window


def test_every_operator_has_a_case():
    others = "".join(path.read_text() for path in Path(__file__).parent.rglob("test_*.py"))
    covered = set(re.findall(r'"([A-Z_0-9]+)"', others))
    covered |= {start + end for start in re.findall(r'f"([A-Z_]+)\{', others) for end in covered}
    assert set(BUILTIN_OPERATORS) - covered == set()


@pytest.mark.parametrize(
    "model",
    [
        case("ADD", X),
        case("ADD", X, None),
        case("ADD", X, WHOLE),
        case("ADD", X, real(5)),
        case("ABS", X, dtype="int32"),
        case("ABS", X, outputs=2),
        case("CONCATENATION", dtype="float32"),
        case("CONCATENATION", X, None),
        case("CONV_2D", IMAGE, real(5, 3, 3, 4)),
        case("CONV_2D", X, real(5, 3, 3, 4), options=window("Conv2D")),
        case("CONV_2D", IMAGE, real(5, 3, 3, 4), options=window("Conv2D", (0, 1))),
        case("RESHAPE", X, [5, -1]),
        case("RESHAPE", X, [0, -1]),
        case("SUM", X, [3]),
        case("SPLIT", 1, X, outputs=2),
        case("SLICE", X, [0, 0], [1, 1]),
        case("SQUEEZE", X, options=options("Squeeze", squeeze_dims=[0])),
        case("SPACE_TO_DEPTH", IMAGE, options=options("SpaceToDepth", block_size=0)),
        case("RANGE", 0, 5, 0, dtype="int32"),
        strided([0], [1], [0]),
    ],
)
def test_a_malformed_operator_is_named(model):
    with pytest.raises(armpy.ModelError, match=r"[A-Z_2]+ operator 't\d': "):
        armpy.load(model.finish(), backends=["CpuRef"])


def test_a_fused_activation_that_is_no_clamp_is_refused():
    model = single_operator("ADD", X, X, options=options("Add", fused_activation_function=TANH))
    with pytest.raises(armpy.UnsupportedError, match=r"ADD operator 't2'.*TANH"):
        armpy.load(model.finish(), backends=["CpuRef"])


@pytest.mark.parametrize("raw", [b"", b"\xff" * 20])
@pytest.mark.parametrize("kind", ["MaxPool3D", "MaxUnpooling2D"])
def test_damaged_custom_options_are_refused(kind, raw):
    with pytest.raises(armpy.ModelError, match="its options"):
        armpy.load(custom(kind, raw, BLOCK).finish(), backends=["CpuRef"])
