from pathlib import Path

import numpy as np

from armpy import DataType, Quantization, TensorSpec
from armpy_cli.labels import Labels
from armpy_cli.results import show_results


def shown(capsys, array, quantization=None, top=None, names=()):
    spec = TensorSpec(array.shape, DataType(array.dtype), quantization)
    show_results({"y": array}, {"y": spec}, top, Labels(Path(), names) if names else None)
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
    assert shown(capsys, np.zeros((0, 4)), top=3) == ["empty"]
