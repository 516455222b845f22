import os

from armpy_opencl.pocl.cache_folder import cache_folder, remove_temporary_files
from support.opencl_processes import run_python


def test_a_cache_that_is_partly_another_users_is_replaced_or_named(tmp_path, monkeypatch, caplog):
    folder, find = tmp_path / "pocl" / "kcache", cache_folder.__wrapped__
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("POCL_CACHE_DIR", raising=False)
    monkeypatch.setattr(os, "access", lambda path, mode: path != folder / "AB")
    assert find() == folder
    (folder / "AB").mkdir()
    assert find() != folder
    monkeypatch.setenv("POCL_CACHE_DIR", str(folder))
    assert find() == folder
    assert "set POCL_CACHE_DIR to a writable folder" in caplog.text


def test_a_device_opens_without_a_cache_folder_and_a_forked_child_is_refused(pocl, tmp_path):
    (tmp_path / "file").touch()
    code = """
armpy.get_backend('GpuAcc')
print('opened', flush=True)
if not os.fork():
    try:
        armpy.get_backend('GpuAcc')
    except armpy.BackendError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()"""
    output = run_python(code, XDG_CACHE_HOME=str(tmp_path / "file"))
    assert "opened" in output
    assert "spawn" in output


def test_only_temporary_files_that_nobody_needs_are_removed(tmp_path):
    for name in ("tempfile_empty", "tempfile_linking.so", "tempfile_old.cl", "other"):
        (tmp_path / name).touch()
    for name in ("tempfile_old.cl", "other"):
        os.utime(tmp_path / name, (0, 0))
    remove_temporary_files(tmp_path)
    assert {each.name for each in tmp_path.iterdir()} == {"tempfile_linking.so", "other"}
