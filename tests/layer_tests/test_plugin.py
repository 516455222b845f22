import os
import subprocess
import sys

import pytest

BACKENDS = """
import armpy
from armpy_reference import ReferenceBackend

class Missing(ReferenceBackend):
    id = "GpuAcc"

    def __init__(self):
        raise armpy.BackendError("there is no device")

class Idle(armpy.TableBackend):
    id = "Idle"
    workloads = {}

armpy.register_backend(Missing, replace=True)
armpy.register_backend(Idle)
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "required", "summary", "reason"),
    [
        ([], "", "1 passed, 2 skipped", "FAILED: Idle computed no value"),
        (["--armpy-backend", "Idle"], "", "\n1 skipped", "unsupported by Idle: it has no workload"),
        ([], "1", "1 error", "there is no device"),
        (["--armpy-backend", "cpuref"], "1", "\n1 passed, ", ""),
        (["--armpy-backend", "Nope"], "", "1 error", "there is no backend 'Nope'"),
    ],
)
def test_choosing_backends(tmp_path, options, required, summary, reason):
    (tmp_path / "extra_backends.py").write_text(BACKENDS)
    command = "-m pytest -qrs -p no:cacheprovider -p extra_backends --pyargs armpy_layer_tests"
    result = subprocess.run(
        [sys.executable, *command.split(), "-k", "LogSoftmax/extremes/float32]", *options],
        cwd=tmp_path,
        env=os.environ | {"ARMPY_REQUIRE_OPENCL": required, "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    assert summary in result.stdout
    assert reason in result.stdout
    assert result.returncode == ("error" in summary or "Idle" in reason)


def test_the_plugin_imports_neither_armpy_nor_numpy():
    code = "import sys, armpy_layer_tests.plugin; print({'armpy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
