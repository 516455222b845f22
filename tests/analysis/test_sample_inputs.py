import numpy as np
import pytest

import armpy
from armpy.analysis.sample_inputs import MissingShapeError, sample_inputs
from armpy.formats import NetworkModel


def model_of(**types):
    network = armpy.Network()
    for name, dtype in types.items():
        network.add_output(name, network.add_input(name, armpy.TensorInfo((99,), dtype)))
    return NetworkModel(network)


def test_made_up_inputs_are_seeded_and_suit_their_types():
    kinds = armpy.DataType
    model = model_of(real=kinds.FLOAT16, byte=kinds.INT8, index=kinds.INT64, mask=kinds.BOOLEAN)
    arrays = sample_inputs(model)
    assert [each.dtype.name for each in arrays.values()] == ["float16", "int8", "int64", "bool"]
    assert 0 <= arrays["real"].min() < arrays["real"].max() <= 1
    assert arrays["byte"].min() < -64 < 64 < arrays["byte"].max()
    assert (arrays["index"] == 1).all()
    np.testing.assert_equal(sample_inputs(model), arrays)


def test_given_inputs_are_kept_and_take_no_shape():
    model, given = model_of(a=armpy.DataType.INT32, b=armpy.DataType.INT32), {"b": [7] * 99}
    assert {name: x[0] for name, x in sample_inputs(model, given).items()} == {"a": 1, "b": 7}
    with pytest.raises(armpy.InputError, match="both values and a shape"):
        sample_inputs(model, given, {"b": (99,)})


def test_a_shape_may_go_by_a_signatures_name():
    model = model_of(a=armpy.DataType.INT32)
    model.inputs = {"a": armpy.TensorSpec(("?",), armpy.DataType.INT32)}
    model.input_aliases = {"alias": "a"}
    assert sample_inputs(model, shapes={"alias": (5,)})["a"].shape == (5,)


def test_a_named_size_passes_to_the_other_inputs_if_it_has_one_value():
    declared = {"a": ("n", "?"), "b": (2, "n"), "c": ("n", 3, "n"), "d": (1, "?")}
    model = model_of(**dict.fromkeys(declared, armpy.DataType.INT32))
    model.inputs = {x: armpy.TensorSpec(declared[x], armpy.DataType.INT32) for x in declared}
    arrays = sample_inputs(model, {"a": np.ones((5, 4), np.int32)}, {"d": (1, 1)})
    assert (arrays["b"].shape, arrays["c"].shape) == ((2, 5), (5, 3, 5))
    with pytest.raises(MissingShapeError, match="'d'"):
        sample_inputs(model, shapes={"a": (5, 4)})
    with pytest.raises(MissingShapeError, match="'c'"):
        sample_inputs(model, shapes={"a": (5, 4), "b": (2, 6), "d": (1, 1)})


def test_a_decoder_is_profiled_with_the_shape_of_one_cache(decoders):
    shapes = {"input_ids": (1, 1), "attention_mask": (1, 9), "past_key_values.0.key": (1, 2, 8, 16)}
    report = armpy.analysis.profile(decoders / "llama_builder_int4.onnx", "CpuRef", shapes=shapes)
    assert sum(each.name.endswith("GroupQueryAttention") for each in report.layers) == 2
