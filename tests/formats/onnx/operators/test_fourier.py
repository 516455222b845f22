"""Fourier transforms, against ONNX Runtime."""

import numpy as np
import pytest

from support.graphs import noise
from support.onnx_cases import case, check_node
from support.onnx_models import Stored, check_against_onnxruntime, load, parsed_model
from support.request_series import plans_of

CASES = [
    case("DFT", 20, (2, 8, 3, 2), Stored(4, np.int64), Stored(1, np.int64), inverse=1),
    case("DFT", 20, (2, 6, 1), Stored(8, np.int64), onesided=1),
    case("STFT", 20, (2, 30, 1), Stored(3, np.int64), (8,)),
    case(
        "MelWeightMatrix",
        20,
        *map(Stored, (40, 400, 16000), [np.int64] * 3),
        Stored(60),
        Stored(7600),
    ),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


@pytest.mark.parametrize(
    ("operands", "parts", "expected"),
    [
        ("(x)", 2, lambda x: np.fft.fft(x)),
        ("<inverse = 1> (x)", 2, lambda x: np.fft.ifft(x)),
        ("<onesided = 1> (x)", 1, lambda x: np.fft.rfft(x)),
        ("<inverse = 1, onesided = 1> (x)", 2, lambda x: np.fft.irfft(x)),
        ("(x, twelve)", 2, lambda x: np.fft.fft(x, 12)),
    ],
)
def test_one_plan_transforms_any_length(operands, parts, expected):
    graph = f"(float[2, n, {parts}] x) => (float[2, m, p] y) <int64 twelve = {{12}}>"
    session = load(parsed_model(f"{graph} {{ y = DFT {operands} }}", 20))
    for length in (9, 2, 64, 12, 301):
        x = noise(2, length, parts)
        y = session.run(x)["y"]
        wanted = expected(x[..., 0].astype(float) if parts == 1 else x.astype(float) @ [1, 1j])
        np.testing.assert_allclose(
            y @ [1, 1j][: y.shape[-1]], wanted, atol=1e-5 * abs(wanted).max()
        )
    assert len(plans_of(session)) == 1


def test_one_plan_cuts_any_signal_into_frames(backend):
    model = parsed_model("""(float[b, n, 1] x, float[16] window) => (float[b, m, 9, 2] y)
        <int64 step = {5}> { y = STFT (x, step, window) }""")
    shapes = [(2, 50, 1), (1, 16, 1), (3, 131, 1), (1, 20, 1)]
    feeds = [{"x": noise(*shape), "window": noise(16)} for shape in shapes]
    session = check_against_onnxruntime(model, *feeds, backend=backend)
    assert len(plans_of(session)) == 1


@pytest.mark.parametrize("length", [10, 16, 20])
def test_the_phase_of_the_first_bin_has_onnxruntimes_sign(length):
    """Exported `atan2` asks whether the imaginary part is above 0, which in theory it never is."""
    model = parsed_model(f"""(float[8, {length}, 1] x) => (bool[8] is_above) {{
        spectrum = DFT <onesided = 1> (x)
        zero = Constant <value = int64 {{0}}> ()
        one = Constant <value = int64 {{1}}> ()
        first = Gather <axis = 1> (spectrum, zero)
        imaginary = Gather <axis = 1> (first, one)
        nothing = Constant <value = float {{0}}> ()
        is_above = Greater(imaginary, nothing)
    }}""")
    offsets = np.float32([-3, 3] * 4).reshape(8, 1, 1)
    check_against_onnxruntime(model, {"x": noise(8, length, 1) + offsets})
