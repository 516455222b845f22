"""Turns outputs that are sequences or optional values into arrays, to show or compare them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from armpy.formats import TensorSpec
from armpy.tensor import Array, DataType


def flattened(
    outputs: Mapping[str, Any], specs: Mapping[str, TensorSpec]
) -> tuple[dict[str, Array], dict[str, TensorSpec]]:
    """A run's outputs as arrays, and the specs of those that `specs` describes.

    A sequence `y` gives "y (length)", "y[0]", "y[1]" and so on. An absent one gives "y (absent)".
    """
    arrays, flat_specs = {}, {}
    for name, value in outputs.items():
        if isinstance(value, list):
            arrays[f"{name} (length)"] = np.array(len(value), np.int64)
            flat_specs[f"{name} (length)"] = TensorSpec((), DataType.INT64)
            tensors = {f"{name}[{at}]": each for at, each in enumerate(value)}
        elif value is None:
            arrays[f"{name} (absent)"] = np.array(True)
            flat_specs[f"{name} (absent)"], tensors = TensorSpec((), DataType.BOOLEAN), {}
        else:
            tensors = {name: value}
        arrays |= tensors
        if name in specs:
            flat_specs |= dict.fromkeys(tensors, attrs.evolve(specs[name], containers=()))
    return arrays, flat_specs
