"""Identity, which passes on a value of any type."""

from __future__ import annotations

from typing import Any

from armpy.formats.onnx.registration import operator


@operator("Identity")
def identity(x: Any) -> Any:
    return x
