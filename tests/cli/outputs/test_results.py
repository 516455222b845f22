from pathlib import Path

import numpy as np
import pytest

from armpy import DataType, InputError, Quantization, TensorSpec
from armpy_cli.outputs.labels import Labels
from armpy_cli.outputs.results import Results


def shown(capsys, array, quantization=None, top=None, names=()):
    spec = TensorSpec(array.shape, DataType(array.dtype), quantization)
    Results({"y": array}, {"y": spec}, top, Labels(Path(), names) if names else None).show()
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[2:]]


def test_quantised_scores_are_ranked_by_their_real_values(capsys):
    lines = shown(capsys, np.int8([[-128, 64, 0]]), Quantization(1 / 256, -128), 2, tuple("abc"))
    assert lines == ["class score label", "1 0.7500 b", "2 0.5000 c"]


def test_each_item_of_a_batch_is_ranked(capsys):
    lines = shown(capsys, np.float32([[1, 2], [4, 3]]), top=1)
    assert lines == ["item 0", "class score", "1 2.0000", "item 1", "class score", "0 4.0000"]


def test_other_outputs_are_summarised(capsys):
    assert shown(capsys, np.arange(27).reshape(3, 3, 3)) == ["from 0 to 26, mean 13"]
    assert shown(capsys, np.array([True, False])) == ["True, False"]
    assert shown(capsys, np.zeros((0, 4))) == ["empty"]


def described(outputs, top=None, names=(), offset=None):
    specs = {name: TensorSpec(x.shape, DataType(x.dtype)) for name, x in outputs.items()}
    return Results(outputs, specs, top, Labels(Path(), names, offset) if names else None).describe()


BOXES = np.arange(40, dtype=np.float32).reshape(1, 10, 4)
IDS = np.float32([[2, 1, *[0] * 8]])
SCORES = np.float32([[0.5, 0.75, *[0] * 8]])


@pytest.mark.parametrize(
    "outputs",
    [
        {"boxes": BOXES, "ids": IDS, "scores": SCORES, "count": np.float32([2])},
        {"scores": SCORES, "boxes": BOXES, "ids": IDS},
        {"boxes": BOXES[0], "scores": SCORES[0], "ids": IDS[0].astype(np.int64)},
    ],
)
def test_a_detectors_ids_are_classes_and_not_scores(outputs):
    entries = described(outputs, names=tuple("abc"))
    assert not any("top" in entry for entry in entries.values())
    assert entries["ids"]["detections"] == [
        [
            {"class": 1, "score": 0.75, "label": "b", "box": [4, 5, 6, 7]},
            {"class": 2, "score": 0.5, "label": "c", "box": [0, 1, 2, 3]},
        ]
    ]


@pytest.mark.parametrize("names", [("???", *"abc"), ("a", "", "c"), ("a", "b")])
def test_a_detectors_labels_may_need_an_offset(names):
    outputs = {"boxes": BOXES, "ids": IDS, "scores": SCORES}
    with pytest.raises(InputError, match="--label-offset"):
        described(outputs, names=names)
    [[best, _]] = described(outputs, names=names, offset=-1)["ids"]["detections"]
    assert best["label"] == names[0]


@pytest.mark.parametrize(
    "outputs",
    [{"ids": IDS}, {"boxes": BOXES, "scores": SCORES[..., None]}, {"batch": SCORES.T}],
)
def test_other_rows_are_not_taken_for_class_scores(outputs):
    assert not any("top" in entry for entry in described(outputs).values())


def test_a_certain_classifier_is_still_ranked():
    assert described({"y": np.eye(10, dtype="f")[[3]]})["y"]["top"][0][0]["class"] == 3


@pytest.mark.parametrize("values", [np.int64([[5, 9, 2]]), np.zeros((2, 2, 2), "f")])
def test_top_is_refused_without_scores(values):
    with pytest.raises(InputError, match="--top cannot apply"):
        described({"y": values}, top=2)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
def test_a_detectors_scores_may_be_the_boxes_fifth_column(dtype):
    outputs = {"dets": np.dstack([BOXES, SCORES]), "ids": IDS.astype(dtype)}
    entries = described(outputs, top=1, names=tuple("abc"))
    assert not any("top" in entry for entry in entries.values())
    best = {"class": 1, "score": 0.75, "label": "b", "box": [4, 5, 6, 7]}
    assert entries["ids"]["detections"] == [[best]]


@pytest.mark.parametrize(
    "outputs",
    [
        {"boxes": BOXES, "ids": IDS, "scores": SCORES, "areas": SCORES},
        {"rotated": np.dstack([BOXES, IDS]), "ids": IDS, "scores": SCORES},
        {"sizes": np.dstack([-BOXES, SCORES]), "ids": IDS.astype(np.uint8)},
        {"keypoints": np.ones((2, 10, 51), "f"), "ids": np.vstack([IDS, IDS])},
    ],
)
def test_nothing_of_an_unknown_detector_is_ranked_as_classes(outputs):
    with pytest.raises(InputError, match="--top cannot apply"):
        described(outputs, top=1)


@pytest.mark.parametrize("shape", [(2, 5), (1, 2, 5)])
def test_five_classes_beside_their_argmax_are_no_boxes(shape):
    scores = np.float32([[0, 0, 0.75, 0.25, 0], [0, 0, 0.25, 0.75, 0]]).reshape(shape)
    entries = described({"scores": scores, "best": scores.argmax(-1)}, top=1)
    assert [best["class"] for [best] in entries["scores"]["top"]] == [2, 3]
