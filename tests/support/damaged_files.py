"""The ways in which a power cut, a full disk or an editor leaves a file."""

import hashlib
import json

DAMAGES = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
}


def damage(files, how):
    assert files
    for file in files:
        file.write_bytes(DAMAGES[how](file.read_bytes()))


def edited(content, change):
    """A .armpy file with another manifest and a fitting checksum, by the documented layout."""
    start = int.from_bytes(content[-40:-32], "little")
    manifest = json.loads(content[start:-40])
    change(manifest)
    body = content[:start] + json.dumps(manifest).encode() + content[-40:-32]
    return body + hashlib.sha256(body).digest()
