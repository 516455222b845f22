"""The pytest plugin: `--armpy-backend ID`, and a fixture `armpy_backend` with each chosen backend.

It loads into every pytest run, so it imports armpy only for a test that uses the fixture.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from armpy import IBackend

#: The properties with which a layer test reports what its backend did. Their value is its id.
COMPUTED_ON, DECLINED_BY = "armpy_computed_on", "armpy_declined_by"


class _IdleBackends:
    """Fails a run in which a backend declined some of the selected cases and computed none."""

    def __init__(self) -> None:
        self._ids: dict[str, set[str]] = {COMPUTED_ON: set(), DECLINED_BY: set()}

    def _idle(self) -> list[str]:
        return sorted(self._ids[DECLINED_BY] - self._ids[COMPUTED_ON])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for name, backend in report.user_properties:
            if name in self._ids:
                self._ids[name].add(str(backend))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._idle() and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for backend in self._idle():
            problem = f"FAILED: {backend} computed no value in the selected cases"
            terminalreporter.write_line(problem, red=True)


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # an xdist worker sees only its share of the cases
        config.pluginmanager.register(_IdleBackends())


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
