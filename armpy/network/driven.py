"""Layers that no backend runs. The runtime drives them, between the stages of a plan."""

from __future__ import annotations

import re

import attrs
import numpy as np

from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import Array, TensorInfo

#: The most elements that a tensor may have if its values decide a shape or an option.
MOST_READ_VALUES = 4096


@attrs.frozen
class DrivenDescriptor(Descriptor):
    """A layer that tells the runtime some integers, its *reading*, on which later layers depend.

    Its first output is also an output of the network, under `reading_name`, so no pass drops it.
    No later layer starts until the reading has passed the plan's guards.

    Attributes:
        reading: The number of its reading among the network's.
    """

    reading: int


@attrs.frozen
class ReadDescriptor(DrivenDescriptor):
    """A layer whose reading is the elements of its input. Its output is empty."""

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [TensorInfo((0,))]


def reading_name(number: int) -> str:
    return f"(reading {number})"


def is_reading_name(name: str) -> bool:
    return bool(re.fullmatch(r"\(reading \d+\)", name))


def steady_name(number: int) -> str:
    """The name for an input that many runs in a row share. A stage never reuses its memory."""
    return f"(steady {number})"


def is_steady_name(name: str) -> bool:
    """Whether a stage's input is one that has a `steady_name` in its network."""
    return bool(re.fullmatch(r"in:\(steady \d+\)", name))


def reading_of_values(values: Array) -> tuple[int, ...]:
    """An array's elements as integers. Floats are given by their bits."""
    if values.dtype.kind not in "iu":
        values = values.view(f"u{values.itemsize}")
    return tuple(values.ravel().tolist())


def values_of_reading(reading: tuple[int, ...], info: TensorInfo) -> Array:
    stored = info.dtype.numpy if info.dtype.is_integer else f"u{info.dtype.itemsize}"
    return np.array(reading, stored).view(info.dtype.numpy).reshape(info.shape)
