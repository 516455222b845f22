"""The pytest plugin: `--armpy-backend ID`, and a fixture `armpy_backend` with each chosen backend.

It loads into every pytest run, so it imports armpy only for a test that uses the fixture.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from armpy import IBackend


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("armpy").addoption(
        "--armpy-backend",
        action="append",
        metavar="ID",
        help="run layer tests on this backend; may be repeated (default: every available one)",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "armpy_backend" in metafunc.fixturenames:
        import armpy

        chosen = metafunc.config.getoption("armpy_backend")
        ids = chosen or [status.id for status in armpy.backend_statuses()]
        metafunc.parametrize("armpy_backend", ids, indirect=True, scope="session")


@pytest.fixture(scope="session")
def armpy_backend(request: pytest.FixtureRequest) -> IBackend:
    """A backend under test. A missing one is skipped, unless it was asked for."""
    import armpy

    try:
        return armpy.get_backend(request.param)
    except armpy.BackendError as error:
        reason = str(error)
    required = request.param == "GpuAcc" and os.environ.get("ARMPY_REQUIRE_OPENCL")
    if required or request.config.getoption("armpy_backend"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
