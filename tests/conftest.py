import os
import shutil
from pathlib import Path

import pytest

import armpy
from armpy.caches import folders, plan_files

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(autouse=True)
def plans(tmp_path_factory):
    """Each test has a plan cache of its own, and no open bundle. Kernels' caches are shared."""
    folder = tmp_path_factory.getbasetemp() / "plans"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan_files, "own_folder", lambda: folder)
        patch.setattr(folders, "_shipped", [])
        yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def models():
    """The folder of real models with their expected outputs."""
    if not os.environ.get("ARMPY_TEST_MODELS"):
        pytest.skip("ARMPY_TEST_MODELS does not name a folder of test models")
    return Path(os.environ["ARMPY_TEST_MODELS"])


@pytest.fixture(scope="session")
def decoders(models):
    """The folder of tiny decoders, which lies beside that of the real models."""
    folder = models.parent / "decoders"
    if not folder.is_dir():
        pytest.skip("there is no folder `decoders` beside ARMPY_TEST_MODELS")
    return folder


@pytest.fixture(scope="session")
def opencl():
    """GpuAcc's id. With ARMPY_REQUIRE_OPENCL set, a missing device fails instead of skipping."""
    try:
        return armpy.get_backend("GpuAcc").id
    except armpy.BackendError as error:
        if os.environ.get("ARMPY_REQUIRE_OPENCL"):
            raise
        pytest.skip(str(error))


@pytest.fixture(params=["CpuRef", "GpuAcc"])
def backend(request):
    return request.getfixturevalue("opencl") if request.param == "GpuAcc" else request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that use an OpenCL device, so that `-m opencl` repeats them on another."""
    for item in items:
        if item.get_closest_marker("oclgrind"):  # it brings its own device
            continue
        if "opencl" in item.fixturenames or "GpuAcc" in item.name or "opencl" in item.nodeid:
            item.add_marker("opencl")
