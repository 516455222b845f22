"""Real models on both backends, against LiteRT's recorded answers."""

import json
import shutil
import zipfile

import numpy as np
import pytest

import armpy
from support.shared_models import assert_outputs_match, read_sample
from support.tflite_builder import run_litert

FLOAT = [
    "deeplab_v3_float32",
    "dtln_stage2_dynamic_range",
    "face_landmark_float16",
    "mlperf_tiny_resnet8_float32",
    "mnist_lstm_float32",
    "selfie_segmentation_float16",
]
EXACT = [
    "ds_cnn_kws_int16x8",
    "mlperf_tiny_anomaly_int8",
    "mlperf_tiny_kws_int8",
    "mlperf_tiny_resnet8_int8",
    "mlperf_tiny_vww_int8",
    "mnist_lstm_int8",
    "mobilenet_v2_pytorch_int8",
    "mobilenet_v2_uint8",
    "movenet_lightning_int8",
    "ssd_mobilenet_v1_uint8",
]
NAMES = FLOAT + EXACT
DETECTIONS = "TFLite_Detection_PostProcess"


@pytest.fixture
def manifest(models):
    entries = json.loads((models / "manifest.json").read_text())
    return {
        each["file"].removesuffix(".tflite"): each for each in entries if each["format"] == "tflite"
    }


def matched_by_box(found, wanted):
    """Detections whose scores tie may come in any order."""
    distances = np.abs(wanted[DETECTIONS][0, :, None] - found[DETECTIONS][0]).max(-1)
    order = distances.argmin(1)
    assert len(set(order)) == len(order)
    return {name: rows[:, order] if rows.ndim > 1 else rows for name, rows in found.items()}


def test_every_model_is_listed(manifest):
    assert set(manifest) == set(NAMES)


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_model_matches_litert(models, manifest, name, backend):
    path = models / f"{name}.tflite"
    inputs, wanted = read_sample(path)
    detects = DETECTIONS in manifest[name]["operators"]
    with armpy.load(path, backends=[backend]) as session:
        found = session.run(inputs)
    found = matched_by_box(found, wanted) if detects else found
    assert_outputs_match(found, wanted, steps=0)


def test_a_uint8_model_is_exact_on_random_pictures(models, backend):
    path = models / "mobilenet_v2_uint8.tflite"
    [(name, image)] = read_sample(path)[0].items()
    with armpy.load(path, backends=[backend]) as session:
        for noise in np.random.default_rng(0).integers(0, 256, (2, *image.shape), np.uint8):
            expected = run_litert(path.read_bytes(), {name: noise})
            assert_outputs_match(session.run(noise), expected, steps=0)


def test_appended_metadata_is_ignored(models, tmp_path):
    original = models / "mlperf_tiny_resnet8_float32.tflite"
    path = shutil.copyfile(original, tmp_path / original.name)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat")
    inputs, wanted = read_sample(original)
    assert_outputs_match(armpy.load(path, backends=["CpuRef"]).run(inputs), wanted)


def test_a_free_batch_size_needs_no_reload(models, backend):
    path = models / "mlperf_tiny_resnet8_float32.tflite"
    [(name, image)] = read_sample(path)[0].items()
    session = armpy.load(path, backends=[backend])
    for batch in image, np.concatenate([image, image[:, ::-1], 255 - image]):
        assert_outputs_match(session.run(batch), run_litert(path.read_bytes(), {name: batch}))
