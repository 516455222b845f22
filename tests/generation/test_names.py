from types import SimpleNamespace

import pytest

import armpy
from armpy.generation.names import find_names

IDS = armpy.TensorSpec((1, "new"), armpy.DataType.INT64)
GROWING = armpy.TensorSpec((1, 2, "past", 4), armpy.DataType.FLOAT32)
FIXED = armpy.TensorSpec((1, 8, 3), armpy.DataType.FLOAT32)


def model_of(inputs, *outputs):
    return SimpleNamespace(inputs=inputs, outputs=dict.fromkeys(outputs, GROWING))


@pytest.mark.parametrize(
    ("past", "present"),
    [
        ("past_key_values.%d.key", "present.%d.key"),
        ("past_key_values.%d.key", "present_key_values.%d.key"),
        ("past_key_self_%d", "present_key_self_%d"),
        ("past_%d", "present_%d"),
        ("past_key%d", "present_key%d"),
        ("k%d_in", "k%d_out"),
        ("key_cache_%d", "new_key_cache_%d"),
    ],
)
def test_caches_are_paired_by_their_names(past, present):
    inputs = {"input_ids": IDS, past % 1: GROWING, past % 11: GROWING}
    names = find_names(model_of(inputs, present % 11, "logits", present % 1), {}, None)
    assert names.caches == {past % 1: present % 1, past % 11: present % 11}


def test_states_and_cross_attentions_keys_do_not_grow():
    inputs = {"input_ids": IDS, "past.0.conv": FIXED, "past_key_values.0.encoder.key": GROWING}
    inputs |= {"past_key_cross_0": GROWING, "use_cache_branch": IDS, "states": FIXED}
    model = model_of(inputs, "logits", "present.0.conv", "present.0.encoder.key")
    names = find_names(model, {}, None)
    assert list(names.memories.values()) == ["present.0.conv", "present.0.encoder.key"]
    assert names.caches == {}


def test_a_configuration_may_list_any_names():
    listed = {"input_ids": "x", "position_ids": "at", "logits": "y"}
    listed |= {"past_key_names": "a%d", "present_key_names": "b%d"}
    model = model_of({"x": IDS, "at": IDS, "a0": GROWING}, "hidden", "y", "b0")
    names = find_names(model, listed, None)
    assert (names.tokens, names.positions, names.logits) == ("x", "at", "y")
    assert names.caches == {"a0": "b0"}


def test_other_models_are_no_decoders():
    with pytest.raises(armpy.ModelError, match=r"no decoder.* its inputs are 'image'"):
        find_names(model_of({"image": FIXED}, "logits"), {}, None)
    with pytest.raises(armpy.ModelError, match=r"no decoder.* its outputs are 'last_hidden_state'"):
        find_names(model_of({"input_ids": IDS}, "last_hidden_state"), {}, None)
