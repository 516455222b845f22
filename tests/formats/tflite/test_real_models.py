from support.shared_models import check_model


def test_resnet8(models, backend):
    check_model(models / "mlperf_tiny_resnet8_float32.tflite", backend)


def test_float16_face_landmarks(models):
    check_model(models / "face_landmark_float16.tflite", "CpuRef")
