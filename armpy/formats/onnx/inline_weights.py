"""Leaves the large tensors of an ONNX file where they are, since protobuf would copy them all.

A message is a series of fields. Each starts with a number that holds the field's own number and
its form, and a nested message or a string then has its length.
"""

from __future__ import annotations

from collections.abc import Iterator

from onnx import StringStringEntryProto, TensorProto

from armpy.formats.common import content as contents
from armpy.formats.common.content import Content

#: The `location` that is given to those tensors. No path holds this character.
OWN_FILE = "\0"

#: The fields on the way to a tensor: by kind of message, each one's number and kind.
_NESTED = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
_RAW_DATA, _EXTERNAL_DATA = 9, 13
_NUMBER, _WITH_LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_LONGEST_NUMBER = 10


def without_large_tensors(content: Content) -> bytes:
    """The model, with each large tensor declared as external data in `OWN_FILE`."""
    if content.size >= contents.LARGE_FILE_BYTES:
        try:
            return _message(content, "model", 0, content.size)
        except (ValueError, RecursionError):
            pass  # protobuf says what is wrong with it
    return content.peek(0, content.size)


def _message(content: Content, kind: str, start: int, end: int) -> bytes:
    parts, copied = [], start
    for number, field, payload in _fields_with_length(content, start, end):
        if len(payload) >= contents.LARGE_TENSOR_BYTES and (inner := _NESTED[kind].get(number)):
            if inner == "tensor":
                data = _tensor(content, payload.start, payload.stop)
            else:
                data = _message(content, inner, payload.start, payload.stop)
            header = _encoded(number << 3 | _WITH_LENGTH) + _encoded(len(data))
            parts += [content.peek(copied, field - copied), header, data]
            copied = payload.stop
    return b"".join([*parts, content.peek(copied, end - copied)])


def _tensor(content: Content, start: int, end: int) -> bytes:
    fields = list(_fields_with_length(content, start, end))
    found = [each for each in fields if each[0] in (_RAW_DATA, _EXTERNAL_DATA)]
    if [number for number, *_ in found] != [_RAW_DATA] or not found[0][2]:
        return content.peek(start, end - start)
    [(_, field, data)] = found
    place = {"location": OWN_FILE, "offset": data.start, "length": len(data)}
    entries = [StringStringEntryProto(key=key, value=str(value)) for key, value in place.items()]
    external = TensorProto(data_location=TensorProto.EXTERNAL, external_data=entries)
    others = content.peek(start, field - start) + content.peek(data.stop, end - data.stop)
    return others + external.SerializeToString()


def _fields_with_length(content: Content, at: int, end: int) -> Iterator[tuple[int, int, range]]:
    """The number of each such field, where it starts, and where its payload lies."""
    while at < end:
        field, header = at, content.peek(at, 2 * _LONGEST_NUMBER)
        tag, used = _decoded(header, 0)
        form, length = tag & 7, 0
        if form in _FIXED_BYTES:
            used += _FIXED_BYTES[form]
        elif form == _NUMBER:
            _, used = _decoded(header, used)
        elif form == _WITH_LENGTH:
            length, used = _decoded(header, used)
        else:
            raise ValueError("a field has an unknown form")
        if (at := field + used + length) > end:
            raise ValueError("a field is cut short")
        if form == _WITH_LENGTH:
            yield tag >> 3, field, range(at - length, at)


def _decoded(data: bytes, start: int) -> tuple[int, int]:
    """A number and its end. Each byte has 7 of its bits, and a top bit that says if more follow."""
    value = 0
    for place, byte in enumerate(data[start : start + _LONGEST_NUMBER]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ValueError("a number has no end")


def _encoded(value: int) -> bytes:
    data = bytearray()
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*data, value])
