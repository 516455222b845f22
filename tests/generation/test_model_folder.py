import json

import pytest

import armpy
from armpy.generation.model_folder import read_folder
from support.language_models import write_json


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_the_builders_configuration_comes_first(tmp_path):
    touch(tmp_path, "model.onnx", "parts/text.onnx")
    decoder = {"filename": "parts/text.onnx", "head_size": 8, "inputs": {"input_ids": "x"}}
    model = {"context_length": 99, "eos_token_id": [3, 4], "decoder": decoder}
    write_json(tmp_path / "genai_config.json", {"model": model})
    write_json(tmp_path / "config.json", {"eos_token_id": 7, "n_positions": 5})
    found = read_folder(tmp_path)
    assert (found.model, found.names) == (tmp_path / "parts/text.onnx", {"input_ids": "x"})
    assert (found.context_length, found.end_tokens, found.head_size) == (99, (3, 4), 8)


@pytest.mark.parametrize("given", ["", "onnx", "onnx/model.onnx"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_hugging_faces_layout(tmp_path, given, encoding):
    touch(tmp_path, "onnx/model.onnx", "onnx/model_q4.onnx")
    config = {"eos_token_id": 7, "max_position_embeddings": 50}
    config["rope_scaling"] = {"long_factor": [2], "original_max_position_embeddings": 20}
    (tmp_path / "config.json").write_text(json.dumps(config), encoding)
    write_json(tmp_path / "generation_config.json", {"eos_token_id": 0})
    found = read_folder(tmp_path / given)
    assert (found.model, found.path) == (tmp_path / "onnx/model.onnx", tmp_path)
    assert (found.end_tokens, found.context_length, found.short_context) == ((0,), 50, 20)


def test_a_folder_without_a_usual_name_must_hold_one_model(tmp_path):
    with pytest.raises(armpy.ModelError, match=r"holds no \.onnx or \.armpy file"):
        read_folder(tmp_path)
    touch(tmp_path, "b.armpy")
    assert read_folder(tmp_path).model == tmp_path / "b.armpy"
    touch(tmp_path, "onnx/a.onnx")
    with pytest.raises(armpy.ModelError, match=r"name one of its files: b\.armpy, onnx/a\.onnx"):
        read_folder(tmp_path)


@pytest.mark.parametrize("name", ["../other.onnx", "a/../../other.onnx", r"..\other.onnx", None])
def test_a_configuration_cannot_name_a_file_outside_its_folder(tmp_path, name):
    touch(tmp_path, "other.onnx", "own/a/file")
    model = {"decoder": {"filename": name or str(tmp_path / "other.onnx")}}
    write_json(tmp_path / "own/genai_config.json", {"model": model})
    with pytest.raises(armpy.ModelError, match="must be a file inside the model's folder"):
        read_folder(tmp_path / "own")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"model": ', "cannot read .* as JSON"),
        ("[" * 100_000, "cannot read .* as JSON"),
        ("[]", "holds no JSON object"),
        ('{"model": {"context_length": "8k"}}', "context_length must be a whole number"),
        ('{"model": {"eos_token_id": [1, "</s>"]}}', "eos_token_id must be a token's number"),
        ('{"model": {"decoder": {"inputs": ["x"]}}}', "inputs must be an object"),
        ('{"model": {"decoder": {"filename": 3}}}', "filename must be a string"),
        ('{"model": {"decoder": {"filename": "gone.onnx"}}}', "'gone.onnx', but .* no such file"),
        (r'{"model": {"decoder": {"filename": "a\u0000"}}}', "no such file"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_configuration_is_named(tmp_path, content, words):
    touch(tmp_path, "model.onnx")
    (tmp_path / "genai_config.json").write_text(content)
    with pytest.raises(armpy.ModelError, match=words) as caught:
        read_folder(tmp_path)
    assert "genai_config.json" in str(caught.value)


@pytest.mark.parametrize("source", ["absent", "a\0", "a" * 5000, b"bytes", None], ids=range(5))
def test_what_is_no_path_is_refused(source):
    with pytest.raises(armpy.ModelError, match=r"there is no folder or file|file's path, not"):
        armpy.Decoder(source)
