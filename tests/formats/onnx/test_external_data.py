"""Tensors that are stored beside the model."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.helper import make_node

import armpy
from armpy.formats.reading import read_model
from support.onnx_models import make_graph, make_model, value_info

X = np.linspace(-2, 2, 6, dtype=np.float32).reshape(2, 3)
SHARED_MODEL, SHARED_DATA = f"blobs/aa/{'a' * 64}", f"blobs/bb/{'b' * 64}"


def external_model(folder, location, offset=4):
    nodes = [make_node("Mul", ["x", "w"], ["y"])]
    model = make_model(make_graph(nodes, [value_info("x", ["n", 3])], initializers={"w": X[0]}))
    [weights] = model.graph.initializer
    folder.mkdir()
    for place in (folder, folder.parent):
        (place / "weights.bin").write_bytes(bytes(4) + weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, location, offset)
    weights.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_needs_a_path(tmp_path):
    path = external_model(tmp_path / "model", "weights.bin")
    np.testing.assert_array_equal(armpy.load(path, backends=["CpuRef"]).run(X)["y"], X * X[0])
    with pytest.raises(armpy.ModelError, match="by its path"):
        armpy.load(path.read_bytes())


@pytest.mark.parametrize(
    ("location", "offset", "problem"),
    [
        ("../weights.bin", 4, "outside"),
        ("{parent}/weights.bin", 4, "outside"),
        ("link.bin", 4, "outside"),
        ("absent.bin", 4, "no such file"),
        ("weights.bin", 8, "does not hold"),
    ],
)
def test_bad_external_data(tmp_path, location, offset, problem):
    path = external_model(tmp_path / "model", location.format(parent=tmp_path), offset)
    (path.parent / "link.bin").symlink_to(tmp_path / "weights.bin")
    with pytest.raises(armpy.ModelError, match=problem):
        armpy.load(path)


def test_external_data_behind_the_links_of_a_cache(tmp_path):
    def linked(location, store, target):
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        (root / "snapshot").mkdir(parents=True)
        (root / "snapshot/model.onnx").symlink_to(external_model(root / store, location))
        (root / "snapshot/data").symlink_to(root / target)
        return root / "snapshot/model.onnx"

    session = armpy.load(linked("data", "blobs", "blobs/weights.bin"), backends=["CpuRef"])
    np.testing.assert_array_equal(session.run(X)["y"], X * X[0])
    for refused in (
        linked("data", "blobs", "weights.bin"),
        linked("data", "private", "private/weights.bin"),
        linked("../blobs/weights.bin", "blobs", "blobs/weights.bin"),
    ):
        with pytest.raises(armpy.ModelError, match="outside"):
            armpy.load(refused)


def link(source, target):
    source.parent.mkdir(parents=True, exist_ok=True)
    source.symlink_to(os.path.relpath(target, source.parent))


def hub_cache(root, model_place=SHARED_MODEL, data_place=SHARED_DATA):
    """The model's path in a cache whose repository's blobs lead to these places, or are files."""
    source, cache = external_model(root / "source", "weights.bin").parent, root / "hub"
    repository = cache / "models--someone--something"
    snapshot = repository / "snapshots/revision/onnx"
    for name, place in (("model.onnx", model_place), ("weights.bin", data_place)):
        blob = repository / "blobs" / name.replace(".", "")
        stored = cache / place if place else blob
        stored.parent.mkdir(parents=True, exist_ok=True)
        (source / name).rename(stored)
        if place:
            link(blob, stored)
        link(snapshot / name, blob)
    (cache / "blobs").mkdir(exist_ok=True)
    (cache / "blobs/.huggingface-shared-blobs").write_text("1\n")
    return snapshot / "model.onnx"


@pytest.mark.parametrize("model_place", [None, SHARED_MODEL])
@pytest.mark.parametrize("data_place", [None, SHARED_DATA])
def test_blobs_that_repositories_share(tmp_path, model_place, data_place):
    path = hub_cache(tmp_path, model_place, data_place)
    for name in ("model.onnx", "weights.bin"):
        link(tmp_path / "project" / name, path.parent / name)
    for each in (path, tmp_path / "project/model.onnx"):
        np.testing.assert_array_equal(armpy.load(each, backends=["CpuRef"]).run(X)["y"], X * X[0])


@pytest.mark.parametrize(
    "place",
    [
        "token",
        "blobs/bb/token",
        f"{SHARED_DATA}.refs",
        f"blobs/cc/{'b' * 64}",
        f"../{SHARED_DATA}",
        "models--someone--else/blobs/weights",
    ],
)
def test_a_blob_that_leads_elsewhere_is_refused(tmp_path, place):
    with pytest.raises(armpy.ModelError, match="outside"):
        armpy.load(hub_cache(tmp_path, data_place=place))


def test_a_shared_blob_must_be_the_repositorys_own(tmp_path):
    path = hub_cache(tmp_path)
    (path.parent / "weights.bin").unlink()
    link(path.parent / "weights.bin", tmp_path / "hub" / SHARED_DATA)
    with pytest.raises(armpy.ModelError, match="outside"):
        armpy.load(path)


def test_a_model_lists_every_file_that_holds_its_tensors(tmp_path):
    def stored(name):
        tensor = numpy_helper.from_array(X, name)
        (tmp_path / name).write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, name)
        tensor.ClearField("raw_data")
        return tensor

    branch = make_graph([make_node("Constant", [], ["z"], value=stored("branch"))], outputs=["z"])
    body = [make_node("Constant", [], ["z"], value=stored("function"))]
    function = helper.make_function("own", "F", [], ["z"], body, [helper.make_opsetid("", 17)])
    nodes = [
        make_node("If", ["c"], ["a"], then_branch=branch, else_branch=branch),
        make_node("F", [], ["b"], domain="own"),
        make_node("Sum", ["a", "b", "used"], ["y"]),
    ]
    graph = make_graph(nodes, initializers={"c": True})
    graph.initializer.extend([stored("used"), stored("unused")])
    (tmp_path / "m.onnx").write_bytes(make_model(graph, functions=[function]).SerializeToString())
    model = read_model(tmp_path / "m.onnx")
    expected = [tmp_path / name for name in ("branch", "function", "unused", "used")]
    assert sorted(model.files) == expected
