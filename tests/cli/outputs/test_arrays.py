import ml_dtypes
import numpy as np
import pytest

from armpy import ArmpyError
from armpy_cli.outputs.arrays import save_archive


def test_any_name_is_a_key(tmp_path):
    names = ["file", "allow_pickle", "/a/../b:0", "größe", "x.npy"]
    save_archive(tmp_path / "out", [(name, np.array(i)) for i, name in enumerate(names)])
    with np.load(tmp_path / "out") as saved:
        assert [saved[name] for name in names] == [0, 1, 2, 3, 4]


def test_bfloat16_stays_readable(tmp_path):
    save_archive(tmp_path / "out.npz", [("y", np.array([1.5], ml_dtypes.bfloat16))])
    with np.load(tmp_path / "out.npz") as saved:
        assert saved["y"].tolist() == [1.5]


@pytest.mark.parametrize("name", ["bad\0", "long" * 20_000, "good.npy"], ids=lambda x: x[:3])
def test_a_name_that_cannot_be_read_back_leaves_the_older_file_and_nothing_else(tmp_path, name):
    path = tmp_path / "out.npz"
    path.write_bytes(b"older")
    with pytest.raises(ArmpyError, match="npz file cannot"):
        save_archive(path, [("good", np.ones(3)), (name, np.ones(3))])
    assert path.read_bytes() == b"older"
    assert list(tmp_path.iterdir()) == [path]
