"""Two real voices, whose data decides the length of their sound, against ONNX Runtime."""

import numpy as np
import pytest

import armpy
from support.request_series import assert_one_plan

pytestmark = pytest.mark.slow
hub = pytest.importorskip("huggingface_hub")
onnxruntime = pytest.importorskip("onnxruntime")


def both_sounds(path, backend, requests):
    peer = onnxruntime.InferenceSession(path)
    with armpy.load(path, backend) as session:
        for inputs in requests:
            [found], [expected] = session.run(inputs).values(), peer.run(None, inputs)
            assert found.shape == expected.shape
            yield found.ravel(), expected.ravel()
        assert_one_plan(session)


def test_piper_without_noise_gives_the_same_sound(opencl):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    requests = [
        {
            "input": np.random.default_rng(length).integers(14, 60, (1, length)),
            "input_lengths": np.array([length]),
            "scales": np.float32([0, speed, 0]),
        }
        for length, speed in ((31, 1), (4, 1), (70, 0.8))
    ]
    for found, expected in both_sounds(
        hub.hf_hub_download("rhasspy/piper-voices", voice), opencl, requests
    ):
        np.testing.assert_allclose(found, expected, rtol=0, atol=5e-3)


def log_spectrogram(sound):
    frames = np.lib.stride_tricks.sliding_window_view(sound, 1024)[::256] * np.hanning(1024)
    return np.log(np.abs(np.fft.rfft(frames)) + 1e-3).ravel()


def test_kokoro_gives_the_same_spectrogram(opencl):
    """Its phase drifts: with the style moved by 1e-6, ONNX Runtime correlates 0.98 with itself."""
    path = hub.hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    ids = [50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 123, 54, 46, 4]
    style, speed = np.zeros((1, 256), np.float32), np.float32([1])
    requests = [
        {"input_ids": np.array([[0, *each, 0]]), "style": style, "speed": speed}
        for each in (ids, ids[:6])
    ]
    for sounds in both_sounds(path, opencl, requests):
        assert np.corrcoef(*map(log_spectrogram, sounds))[0, 1] > 0.96
