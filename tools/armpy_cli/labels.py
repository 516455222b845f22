"""Class names, from a file that has one on each line."""

from __future__ import annotations

from pathlib import Path

import attrs

from armpy import InputError

#: ImageNet's models and label files come both with and without a first class for the background.
_IMAGENET_CLASSES = 1000


@attrs.frozen
class Labels:
    path: Path
    lines: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(filter(None, self.lines))

    def for_classes(self, count: int) -> tuple[str, ...] | None:
        """A name for each of `count` classes, or None if the file is for another number."""
        names = self.names
        if len(names) == count:
            return names
        if len(self.lines) == count:  # blank lines stand for classes without a name
            return self.lines
        if len(names) == count + 1 and (
            count == _IMAGENET_CLASSES or "background" in names[0].casefold()
        ):
            return names[1:]
        if len(names) == count - 1 == _IMAGENET_CLASSES:
            return ("background", *names)
        return None


def read_labels(path: Path) -> Labels:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the labels {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"the labels {path} are not UTF-8 text; save them as UTF-8") from None
    return Labels(path, tuple(" ".join(line.split()) for line in text.rstrip().split("\n")))
