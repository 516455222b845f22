"""What a tuning found."""

from __future__ import annotations

from typing import Any, Literal

import attrs


@attrs.define
class LayerReport:
    """One problem: the layers of a model that share a shape and so a choice."""

    name: str
    shapes: str
    count: int
    #: How many candidates there are besides the default, and how many were ever tried.
    candidates: int
    tried: int
    choice: dict[str, Any] | None
    #: Why each candidate that this tuning skipped was skipped.
    skipped: list[str] = attrs.Factory(list)
    #: The default's time over the choice's, if this tuning found the choice.
    speedup: float | None = None


@attrs.frozen
class Comparison:
    """The seconds of one run of GpuAcc's part of a model, and what came of the choices."""

    untuned: float
    tuned: float | None
    verdict: Literal["kept", "dropped"]


@attrs.define
class TuningReport:
    """Layers are listed largest first. There is a comparison for each part with new choices."""

    device: str
    file: str
    layers: list[LayerReport] = attrs.Factory(list)
    comparisons: list[Comparison] = attrs.Factory(list)

    @property
    def complete(self) -> bool:
        return all(layer.tried >= layer.candidates for layer in self.layers)
