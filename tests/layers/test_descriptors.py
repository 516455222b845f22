import enum
import typing

import attrs
import pytest

from armpy import InputError, InvalidLayerError, TensorInfo, layers, run_layer


def test_fields_take_plain_spellings():
    short = layers.Convolution2dDescriptor(2, 1, data_layout="NCHW")
    full = layers.Convolution2dDescriptor((2, 2), [[1, 1], [1, 1]], (1, 1), layers.DataLayout.NCHW)
    assert short == full
    assert hash(short) == hash(full)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.ActivationDescriptor("rule"), "Activation: function .* choices are abs"),
        (lambda: layers.Convolution2dDescriptor(stride=0), "at least 1"),
        (lambda: layers.Convolution2dDescriptor(stride=(1, 1, 1)), "takes 2 values"),
        (lambda: layers.Convolution2dDescriptor(groups=1.5), "groups cannot be 1.5"),
        (lambda: layers.PadDescriptor([(0, -1)]), "negative"),
        (lambda: layers.ReshapeDescriptor((-1, -1)), "one -1"),
        (lambda: layers.SliceDescriptor((0,), (1,), (0,)), "step is zero"),
        (lambda: layers.TransposeDescriptor((0, 0)), "not a permutation"),
    ],
)
def test_bad_fields_are_refused(make, message):
    with pytest.raises(InvalidLayerError, match=message):
        make()


@pytest.mark.parametrize(
    ("layer", "shapes", "message"),
    [
        (layers.SoftmaxDescriptor(), [], "takes 1 inputs, not 0"),
        (layers.SoftmaxDescriptor(axis=2), [(2, 2)], "axis 2 is out of range"),
        (layers.ElementwiseBinaryDescriptor("add"), [(2,), (3,)], "do not broadcast"),
        (layers.LogicalBinaryDescriptor("and"), [(2,), (2,)], "Boolean tensors"),
        (layers.Convolution2dDescriptor(), [(1, 4, 4, 3), (1, 1, 1, 2)], "3 channels"),
        (layers.Convolution2dDescriptor(), [(1, 2, 2, 1), (1, 3, 3, 1)], "does not fit"),
        (layers.BatchMatMulDescriptor(), [(2, 3), (2, 3)], "inner sizes"),
        (layers.BatchMatMulDescriptor(), [(2, 3), (3, 4), (2,)], "bias must have shape"),
        (layers.ConcatDescriptor(0), [(1, 2), (1, 3)], "differ in more than axis 0"),
        (layers.ReduceDescriptor("sum", (0, -2)), [(1, 2)], "listed twice"),
        (layers.ReshapeDescriptor((4, -1)), [(6,)], "cannot be reshaped"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(layer, shapes, message):
    with pytest.raises(InvalidLayerError, match=message):
        layer.resolve_outputs([TensorInfo(shape) for shape in shapes])


_Mode = enum.StrEnum("_Mode", {"FAST": "Fast"})


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (typing.Optional[int], None),  # noqa: UP045 - outside code may spell it so
        (typing.Any, "anything"),
        (typing.Literal["a", "b"], "b"),
        (list[int], [1, 2]),
        (tuple[int, float], (1, 0.5)),
        (_Mode, _Mode.FAST),
    ],
)
def test_an_outside_layer_may_declare_any_type(hint, value):
    @attrs.frozen
    class OutsideDescriptor(layers.Descriptor):
        field: hint

    assert OutsideDescriptor(value).field == value


def test_ragged_data_is_refused():
    with pytest.raises(InputError, match="input 0 is not an array"):
        run_layer(layers.SoftmaxDescriptor(), [[1.0], [1.0, 2.0]], backend="CpuRef")
