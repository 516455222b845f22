"""The newest versions of ONNX that armpy knows. A later one may change what an operator means."""

from __future__ import annotations

import onnx

from armpy.errors import UnsupportedError

NEWEST_IR_VERSION = 14
#: By domain. Raise one only after reading what the new version changes.
NEWEST_OPSETS = {
    "": 29,
    "ai.onnx.ml": 5,
    "ai.onnx.preview": 1,
    "ai.onnx.preview.training": 1,
    "ai.onnx.training": 1,
    "com.microsoft": 1,
}


def check_ir_version(version: int) -> None:
    if version > NEWEST_IR_VERSION:
        raise UnsupportedError(
            f"the model has IR version {version}, but armpy ends at {NEWEST_IR_VERSION}"
        )


def why_unknown(domain: str, opset: int) -> str | None:
    """Why the operators of this opset cannot be read, if it is too new."""
    if opset > (newest := NEWEST_OPSETS.get(domain, 0)):
        return f"armpy ends at {newest}" if newest else "armpy does not know its domain"
    # An operator's inputs, attributes and defining function come from the installed onnx.
    if not domain and opset > (installed := onnx.defs.onnx_opset_version()):
        return f"the installed onnx ends at {installed}"
    return None
