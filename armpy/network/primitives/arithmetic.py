"""The ways in which quantised layers round."""

from __future__ import annotations

import enum


class Arithmetic(enum.StrEnum):
    """How a quantised layer rounds its integers to the output's scale."""

    TFLITE = "tflite"  # a fixed-point multiply and a shift, each of which rounds
    NEAREST = "nearest"  # one rounding; ties go away from zero
