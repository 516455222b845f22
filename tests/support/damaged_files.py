"""The ways in which a power cut or a full disk leaves a file."""

DAMAGES = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
}


def damage(files, how):
    assert files
    for file in files:
        file.write_bytes(DAMAGES[how](file.read_bytes()))
