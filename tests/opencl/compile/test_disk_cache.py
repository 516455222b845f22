import pytest

from armpy_opencl.compile import disk_cache
from support.damaged_files import DAMAGES, damage


@pytest.mark.parametrize("how", DAMAGES)
@pytest.mark.parametrize("data", [b"", b"binary"])
def test_a_damaged_entry_is_absent(tmp_path, data, how):
    disk_cache.store("key", data, tmp_path)
    assert disk_cache.load("key", tmp_path) == data
    damage(list(tmp_path.iterdir()), how)
    assert disk_cache.load("key", tmp_path) is None


def test_a_cache_that_cannot_be_written_stays_empty(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ARMPY_CACHE_DIR", str(tmp_path / "file"))
    disk_cache.store("key", b"data")
    assert disk_cache.load("key") is None
