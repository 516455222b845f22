"""What a tuning found."""

from __future__ import annotations

from typing import Any, Literal

import attrs


@attrs.define
class LayerReport:
    """The result for a group of layers that have the same shapes, and so share one kernel.

    Attributes:
        name: The name of the group's first layer.
        shapes: The shapes of its input and its weights, such as `"8x16 * 16x32"`.
        count: How many layers the group has.
        candidates: How many kernels there are to try, besides the default.
        tried: How many of those have been tried, by this tuning and by earlier ones.
        choice: The fields that describe the fastest kernel, or None if that is the default.
        skipped: Each candidate that failed or gave wrong values in this tuning, with the reason.
        speedup: The default's time divided by the choice's, if this tuning found the choice.
    """

    name: str
    shapes: str
    count: int
    candidates: int
    tried: int
    choice: dict[str, Any] | None
    skipped: list[str] = attrs.Factory(list)
    speedup: float | None = None


@attrs.frozen
class Comparison:
    """The time of GpuAcc's part of a model, without and with the new choices.

    Attributes:
        untuned: The seconds of one run with the default kernels.
        tuned: The seconds of one run with the choices, or None if that run failed.
        verdict: The choices are `"kept"` unless they made the model slower or made it fail.
    """

    untuned: float
    tuned: float | None
    verdict: Literal["kept", "dropped"]


@attrs.define
class TuningReport:
    """What `tune` tried and chose.

    Attributes:
        device: The name of the device.
        file: The path of the tuning file.
        layers: A report for each group of layers. Those with the most arithmetic come first.
        comparisons: For each of GpuAcc's parts of the model that got new choices, the seconds
            `untuned` and `tuned`, and the `verdict`, which is `"kept"` or `"dropped"`.
    """

    device: str
    file: str
    layers: list[LayerReport] = attrs.Factory(list)
    comparisons: list[Comparison] = attrs.Factory(list)

    @property
    def complete(self) -> bool:
        """Whether every candidate has been tried. If not, another `tune` goes on with the rest."""
        return all(layer.tried >= layer.candidates for layer in self.layers)
