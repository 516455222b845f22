import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from armpy import DataType, InputError, Quantization, TensorSpec
from armpy_cli.images import ImageRecipe, image_to_array, parse_channel_values

ORANGE = Image.new("RGB", (5, 4), (255, 102, 0))


def encoded(image, **options):
    file = io.BytesIO()
    image.save(file, "PNG", **options)
    return file.getvalue()


def fitted(content, shape, dtype="float32", quantization=None, **recipe):
    spec = TensorSpec(shape, DataType(dtype), quantization)
    array = image_to_array(content, spec, ImageRecipe(**recipe))
    assert array.dtype == dtype
    return array


@pytest.mark.parametrize(
    ("declared", "shape"),
    [
        ((1, 6, 7, 3), (1, 6, 7, 3)),
        (("n", 3, "h", "w"), (1, 3, 4, 5)),
        ((1, 3, 6, 4), (1, 3, 6, 4)),
        ((3, 6, 7), (3, 6, 7)),
        ((6, 7, 3), (6, 7, 3)),
    ],
)
def test_takes_the_size_and_layout_of_the_input(declared, shape):
    array = fitted(encoded(ORANGE), declared)
    assert array.shape == shape
    assert np.allclose(np.moveaxis(array, shape.index(3), -1), [1, 0.4, 0])


@pytest.mark.parametrize("shape", [(1, 1, 6, 7), (1, 6, 7, 1), (1, 6, 7), (6, 7)])
def test_makes_grey_for_one_channel(shape):
    array = fitted(encoded(ORANGE), shape)
    assert array.shape == shape
    assert np.allclose(array, 0.299 + 0.587 * 0.4, atol=0.5 / 255)


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (Image.new("L", (2, 2), 51), [0.2] * 3),
        (Image.new("1", (2, 2), 1), [1] * 3),
        (Image.fromarray(np.full((2, 2), 13107, np.uint16)), [0.2] * 3),
        (ORANGE.quantize(), [1, 0.4, 0]),
        (Image.new("RGBA", (2, 2), (0, 0, 255, 51)), [0.8, 0.8, 1]),
        (Image.new("LA", (2, 2), (0, 0)), [1] * 3),
    ],
    ids=["grey", "1-bit", "16-bit", "palette", "alpha", "grey alpha"],
)
def test_reads_every_kind_of_pixel(image, colour):
    assert np.allclose(fitted(encoded(image), (1, 6, 7, 3)), colour)


def test_turns_a_photograph_upright():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # shown a quarter turn clockwise
    content = encoded(Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])), exif=exif)
    assert fitted(content, ("h", "w"), "uint8").tolist() == [[4, 1], [5, 2], [6, 3]]


def test_crops_the_centre():
    content = encoded(Image.fromarray(np.uint8([[9, 1, 2, 9], [9, 3, 4, 9]])))
    assert fitted(content, (2, 2), "uint8", crop=True).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("dtype", "quantization", "recipe", "pixel"),
    [
        ("float32", None, {"mean": (0.5, 0.2, 0.1), "std": (0.25,)}, [2, 0.8, -0.4]),
        ("float32", None, {"mean": (127.5,), "std": (127.5,)}, [1, -0.2, -1]),
        ("float32", None, {"white": 255, "bgr": True}, [0, 102, 255]),
        ("uint8", Quantization(1 / 128, 128), {}, [255, 102, 0]),
        ("int8", Quantization(1 / 255, -128), {}, [127, -26, -128]),
        ("int8", Quantization(0.01, 50), {"mean": (0.5,), "std": (0.5,)}, [127, 30, -50]),
        ("int16", Quantization(0.001), {}, [1000, 400, 0]),
    ],
)
def test_normalises_and_quantises(dtype, quantization, recipe, pixel):
    array = fitted(encoded(ORANGE), (1, 6, 7, 3), dtype, quantization, **recipe)
    assert np.allclose(array, pixel)


@pytest.mark.parametrize("shape", [None, (1, 784), (2, 8, 8, 3), (1, 8, 8, 8)])
def test_refuses_an_input_that_is_no_image(shape):
    with pytest.raises(InputError, match="not one image"):
        fitted(encoded(ORANGE), shape)


def test_refuses_a_cut_file_and_a_wrong_number_of_means():
    with pytest.raises(InputError, match="cannot decode"):
        fitted(encoded(ORANGE)[:-30], (6, 7, 3))
    with pytest.raises(InputError, match="--mean has 2 values for 3"):
        fitted(encoded(ORANGE), (6, 7, 3), mean=(0.5, 0.5))


@pytest.mark.parametrize("text", ["0.5,1,2", "[0.5, 1, 2]", "0.5 1 2"])
def test_takes_channel_values_as_people_paste_them(text):
    assert parse_channel_values("--mean", text) == (0.5, 1, 2)
