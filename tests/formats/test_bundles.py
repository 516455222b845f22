"""Which paths open a bundle's caches, and so may run its code."""

import pytest

import armpy
from armpy.caches import folders
from armpy.formats import read_model
from armpy.formats.saved import convert
from armpy.generation.model_folder import read_folder


@pytest.fixture
def bundle(tmp_path):
    (folder := tmp_path.resolve() / "shipped").mkdir()
    (folder / "caches").mkdir()
    network = armpy.Network()
    network.add_output("y", -network.add_input("x", armpy.TensorInfo((1,))))
    convert(network, folder / "model.bundle")
    return folder


@pytest.mark.parametrize("name", [".", "model.bundle"])
def test_the_folder_and_its_file_open_the_caches(bundle, name):
    assert armpy.load(bundle / name, "CpuRef").run([2.0])["y"].tolist() == [-2]
    assert folders.shipped() == (bundle / "caches",)


@pytest.mark.parametrize("name", ["model.armpy", "model.onnx", "model.tflite", "model"])
@pytest.mark.parametrize("link", ["hardlink_to", "symlink_to"])
def test_an_ordinary_name_opens_nothing_beside_it(bundle, name, link):
    getattr(bundle / name, link)(bundle / "model.bundle")
    read_model(bundle / name)
    assert folders.shipped() == ()


@pytest.mark.parametrize("name", ["m.armpy", "m.ONNX", "m.tflite"])
def test_a_folder_that_is_named_as_a_file_is_no_bundle(bundle, name):
    with pytest.raises(armpy.ModelError, match="cannot read the model"):
        read_model(bundle.rename(bundle.with_name(name)))
    assert folders.shipped() == ()


def test_another_folder_is_refused(bundle):
    with pytest.raises(armpy.ModelError, match=r"it is a folder, and has no model\.bundle"):
        read_model(bundle / "caches")


def test_a_language_model_opens_the_caches_only_under_a_bundles_name(bundle, caplog):
    (bundle / "genai_config.json").write_text(
        '{"model": {"decoder": {"filename": "model.bundle"}}}'
    )
    read_folder(bundle).read_model()
    assert folders.shipped() == ()
    assert f"name {bundle / 'model.bundle'}" in caplog.text
    read_folder(bundle / "model.bundle").read_model()
    assert folders.shipped() == (bundle / "caches",)
