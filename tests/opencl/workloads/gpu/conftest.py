import pytest

import armpy


@pytest.fixture
def gpu(opencl):
    return armpy.get_backend(opencl, {"schedule": "gpu", "target": "portable128"})
