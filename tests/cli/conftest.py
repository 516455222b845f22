from types import SimpleNamespace

import pytest

from armpy_cli.main import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `armpy` in an empty folder. Anything that would print a traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run
