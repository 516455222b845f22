"""The models that openwakeword 0.4.0 ships, on the device alone, against ONNX Runtime.

`pip install --no-deps openwakeword==0.4.0` provides them. The package is never imported.
"""

import importlib.util
from pathlib import Path

import numpy as np
import onnx
import pytest

from support.graphs import noise
from support.onnx_models import load
from support.request_series import plans_of

PACKAGE = importlib.util.find_spec("openwakeword")
MODELS = sorted(Path(PACKAGE.origin).parent.rglob("*.onnx")) if PACKAGE else []


def request(model, batch, samples):
    """The free size at the start of a shape is the batch, and any other counts samples."""
    stored, feeds = {each.name for each in model.graph.initializer}, {}
    for each in (x for x in model.graph.input if x.name not in stored):
        sizes = each.type.tensor_type.shape.dim
        free = [batch] * 3 if len(sizes) == 3 else [batch, samples, 1, 1]
        shape = [size.dim_value or new for size, new in zip(sizes, free, strict=False)]
        feeds[each.name] = noise(*shape, seed=samples) if shape else np.array(16_000)
    return feeds


@pytest.mark.slow
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_one_plan_serves_every_length(path, opencl):
    model = onnx.load(path)
    peer, session = pytest.importorskip("onnxruntime").InferenceSession(path), load(model, opencl)
    for sizes in ((1, 1280), (3, 1536), (2, 512), (1, 5003)):
        feeds = request(model, *sizes)
        for actual, expected in zip(
            session.run(feeds).values(), peer.run(None, feeds), strict=True
        ):
            # The peer's sigmoid has an absolute error, so a score near 0 has few exact digits.
            allowed = 1e-5 * max(abs(expected).max(), 1)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed, strict=True)
    assert len(plans_of(session)) == 1
