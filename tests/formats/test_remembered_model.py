"""Files that an earlier load has parsed, and whose plans are on disk."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import armpy
from armpy.formats import remembered_model
from armpy.formats.common import content
from armpy.formats.reading import ModelFile
from support.onnx_models import make_graph, make_model, value_info
from support.tflite_builder import two_signatures

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def parsed(monkeypatch):
    """Each file that gets parsed."""
    monkeypatch.delenv("ARMPY_PLAN_CACHE_MB", raising=False)
    files, parse = [], ModelFile.parse
    monkeypatch.setattr(ModelFile, "parse", lambda file: files.append(file) or parse(file))
    return files


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """A large file stays on the disk, and threads hash it in pieces."""
    if request.param == "large":
        monkeypatch.setattr(content, "LARGE_FILE_BYTES", 1)
        monkeypatch.setattr(content, "LARGE_TENSOR_BYTES", 1)
        monkeypatch.setattr(remembered_model, "_HASHED_AT_ONCE", 5)


def written(folder, factors=(1, 2, 3), external=False, rows=2):
    """A model that gives y = x * factors and z = -x."""
    nodes = [make_node("Mul", ["x", "w"], ["y"]), make_node("Neg", ["x"], ["z"])]
    graph = make_graph(nodes, [value_info("x", [rows, 3])], "yz", {"w": np.float32(factors)})
    model = make_model(graph)
    folder.mkdir(exist_ok=True)
    if external:
        [weights] = model.graph.initializer
        (folder / "w.bin").write_bytes(weights.raw_data)
        onnx.external_data_helper.set_external_data(weights, "w.bin")
        weights.ClearField("raw_data")
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def last_row(path, **keywords):
    with armpy.load(path, "CpuRef", **keywords) as session:
        return session.run(X)["y"][-1].tolist()


@pytest.mark.parametrize("external", [False, True])
def test_a_change_is_noticed_whatever_the_times_say(parsed, tmp_path, any_size, external):
    path = written(tmp_path, external=external)
    assert [last_row(path), last_row(path), len(parsed)] == [[3, 8, 15], [3, 8, 15], 1]
    before = {each: each.stat() for each in tmp_path.iterdir()}
    written(tmp_path, (1, 2, 4), external)
    for each, status in before.items():
        os.utime(each, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [last_row(path), last_row(path), len(parsed)] == [[3, 8, 20], [3, 8, 20], 2]


def test_the_same_file_beside_other_data_is_another_model(parsed, tmp_path):
    first, second = (written(tmp_path / str(x), (x, x, x), external=True) for x in (1, 2))
    assert first.read_bytes() == second.read_bytes()
    assert list(map(last_row, [first, second] * 2)) == [[3, 4, 5], [6, 8, 10]] * 2
    assert len(parsed) == 2


@pytest.mark.parametrize(("fault", "problem"), [("gone", "no such file"), ("link", "outside")])
def test_external_data_is_refused_as_in_a_first_load(parsed, tmp_path, fault, problem):
    path = written(tmp_path / "model", external=True)
    last_row(path)
    path.with_name("w.bin").rename(tmp_path / "w.bin")
    if fault == "link":
        path.with_name("w.bin").symlink_to(tmp_path / "w.bin")
    with pytest.raises(armpy.ModelError, match=problem):
        last_row(path)


@pytest.mark.parametrize("external", [False, True])
def test_a_late_parse_reads_the_files_as_they_were(parsed, tmp_path, any_size, external):
    path = written(tmp_path / "model", external=external)
    last_row(path)
    session = armpy.load(path, "CpuRef")
    written(path.parent, (7, 7, 7), external)
    shutil.rmtree(path.parent)
    assert len(parsed) == 1
    assert session.run(X, outputs=["y"])["y"][-1].tolist() == [3, 8, 15]
    session.save(tmp_path / "m.armpy")
    assert len(parsed) == 2
    assert last_row(tmp_path / "m.armpy") == [3, 8, 15]


def test_declared_shapes_are_remembered_and_pickled(parsed, tmp_path):
    path = written(tmp_path, rows=5)
    last_row(path, shapes={"x": (2, 3)})
    session = armpy.load(path, "CpuRef", shapes={"x": (2, 3)})
    assert (session.outputs["y"].shape, len(parsed)) == ((2, 3), 1)
    assert pickle.loads(pickle.dumps(session)).run(X)["y"][-1].tolist() == [3, 8, 15]
    assert armpy.load(path, "CpuRef").inputs["x"].shape == (5, 3)


def test_signatures_work_before_and_after_the_parse(parsed, tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(two_signatures())
    first, second = (armpy.load(path, "CpuRef") for _ in range(2))
    assert (second.signatures, second.metadata) == (first.signatures, {"author": "Zoë"})
    assert len(parsed) == 1
    assert second.run({"a": X[0], "b": X[1]}, signature="decode")["sum"].tolist() == [3, 5, 7]


def test_another_release_of_the_parser_parses_again(parsed, tmp_path, monkeypatch):
    last_row(path := written(tmp_path))
    monkeypatch.setattr(remembered_model, "_parser_version", lambda name: "another release")
    assert [last_row(path), len(parsed)] == [[3, 8, 15], 2]


@pytest.mark.parametrize("grown", ["m.onnx", "w.bin"])
def test_a_model_that_the_cache_cannot_hold_is_not_hashed(parsed, tmp_path, monkeypatch, grown):
    path = written(tmp_path, external=True)
    filler = onnx.ModelProto(doc_string=" " * 2**20).SerializeToString()
    (tmp_path / grown).write_bytes((tmp_path / grown).read_bytes() + filler)
    monkeypatch.setenv("ARMPY_PLAN_CACHE_MB", "1")
    assert remembered_model.recall_model(path).content_key is None
    assert last_row(path) == [3, 8, 15]


def test_a_warm_start_imports_no_parser(tmp_path):
    script = "import sys, armpy; armpy.load(sys.argv[1], 'CpuRef'); print('onnx' in sys.modules)"
    command = [sys.executable, "-c", script, written(tmp_path)]
    variables = os.environ | {"ARMPY_CACHE_DIR": str(tmp_path), "ARMPY_PLAN_CACHE_MB": "8"}
    answers = [subprocess.check_output(command, env=variables).strip() for _ in range(2)]
    assert answers == [b"True", b"False"]
