"""Readers for the two forms in which custom operators keep their options."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

from flatbuffers import flexbuffers
from tflite import Padding

from armpy.errors import ModelError
from armpy.formats.tflite.registration import OptionReader

#: The C interface numbers the paddings differently from the schema.
_NATIVE_PADDINGS = {1: Padding.SAME, 2: Padding.VALID}


def flexbuffer_map(raw: bytes) -> Mapping[str, Any]:
    try:
        return dict(flexbuffers.GetRoot(raw).AsMap.Value)
    except (struct.error, LookupError, TypeError, ValueError, RecursionError) as error:
        raise ModelError("its options are not a FlexBuffers map") from error


def native_window(*names: str) -> OptionReader:
    """Reads a C structure of int32 fields: the padding, and then those that are named."""

    def read(raw: bytes) -> Mapping[str, Any]:
        try:
            padding, *values = struct.unpack_from(f"<{1 + len(names)}i", raw)
            return dict(zip(names, values, strict=True), padding=_NATIVE_PADDINGS[padding])
        except (struct.error, KeyError) as error:
            raise ModelError("its options are cut short or name no padding") from error

    return read
