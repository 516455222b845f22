"""Saving neither replaces nor exposes the files that a model came from."""

import os
import pickle
import stat
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import armpy
from armpy.files import replacing
from armpy.formats import read_model
from armpy.formats.saved import convert, save_model

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links and permissions")
as_root = pytest.mark.skipif(sys.platform == "win32" or os.geteuid(), reason="gives files away")


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    add (float[2] x) => (float[2] y) { y = Add(x, w) }""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    umask = os.umask(0o022)
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("weights").chmod(0o644)
    yield
    os.umask(umask)


def load_and_save(source, path):
    armpy.load(source, ["CpuRef"]).save(path)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("save", [convert, load_and_save])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(("name", "role"), [("m.onnx", "itself"), ("weights", "external data")])
def test_a_source_is_refused(save, link, name, role):
    before = Path(name).read_bytes()
    if link:
        link(name, "alias")
    with pytest.raises(armpy.ModelError, match=f"cannot write .*{role}"):
        save("m.onnx", "alias" if link else name)
    assert Path(name).read_bytes() == before


def test_a_source_is_known_from_another_folder_and_after_a_move(tmp_path, monkeypatch):
    session = armpy.load(Path("m.onnx").rename("m"), ["CpuRef"])
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    session.save("m")
    (tmp_path / "weights").rename("moved")
    for path in ("../m", "moved"):
        with pytest.raises(armpy.ModelError, match="it is the model"):
            session.save(path)


def test_a_new_file_is_not_taken_for_a_deleted_source():
    os.utime("m.onnx", (0, 0))
    session = armpy.load("m.onnx", ["CpuRef"])
    Path("m.onnx").unlink()
    Path("new").touch()  # many file systems give it the deleted file's number
    session.save("new")
    assert armpy.load("new", ["CpuRef"]).run([1.0, 1.0])["y"].tolist() == [2, 3]


@pytest.mark.parametrize("source", ["m.onnx", "m.armpy"])
def test_a_pickled_model_knows_its_source(source):
    convert("m.onnx", "m.armpy")
    model = pickle.loads(pickle.dumps(read_model(source)))
    with pytest.raises(armpy.ModelError, match="the model itself"):
        save_model(model, {}, source)


@pytest.mark.parametrize("save", [convert, load_and_save])
@pytest.mark.parametrize(
    ("own", "weights", "older", "expected"),
    [
        (0o644, 0o644, None, 0o644),
        (0o444, 0o666, None, 0o644),
        (0o600, 0o644, None, 0o600),
        (0o644, 0o640, None, 0o640),
        (0o644, 0o644, 0o600, 0o600),
        (0o644, 0o644, 0o664, 0o664),
        (0o600, 0o600, 0o666, 0o600),
    ],
    ids=lambda bits: bits and f"{bits:o}",
)
def test_permissions(save, own, weights, older, expected):
    Path("m.onnx").chmod(own)
    Path("weights").chmod(weights)
    if older:
        Path("out").touch()
        Path("out").chmod(older)
    save("m.onnx", "out")
    assert mode("out") == expected


def test_a_draft_is_private_and_a_replaced_file_is_new():
    Path("out").touch(0o600)
    os.utime("out", (0, 0))
    with replacing("out"):
        [draft] = Path().glob(".armpy-*/*")
        assert (mode(draft.parent), mode(draft)) == (0o700, 0o600)
    assert Path("out").stat().st_mtime > 0


@as_root
@pytest.mark.parametrize("allowed", [True, False])
def test_owner_and_group_are_kept_or_no_other_group_reads(allowed, monkeypatch):
    def refuse(*_):
        raise PermissionError

    Path("out").touch(0o640)
    os.chown("out", 1234, 5678)
    if not allowed:
        monkeypatch.setattr(os, "chown", refuse)
    convert("m.onnx", "out")
    status = Path("out").stat()
    expected = (1234, 5678, 0o640) if allowed else (0, os.getegid(), 0o600)
    assert (status.st_uid, status.st_gid, mode("out")) == expected


@as_root
def test_what_one_group_may_read_is_not_opened_to_another():
    os.chown("weights", -1, 5678)
    Path("weights").chmod(0o640)
    convert("m.onnx", "out")
    assert mode("out") == 0o600
