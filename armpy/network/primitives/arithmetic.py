"""The ways in which quantised layers round."""

from __future__ import annotations

import enum


class Arithmetic(enum.StrEnum):
    """How a quantised layer rounds its integers to the output's scale.

    Attributes:
        TFLITE: A fixed-point multiplication and then a shift, each of which rounds.
        NEAREST: One rounding, with ties away from zero.
    """

    TFLITE = "tflite"
    NEAREST = "nearest"
