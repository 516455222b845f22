"""Class names, from a file that has one on each line."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import attrs

from armpy import InputError

#: ImageNet's models and label files come both with and without a first class for the background.
_IMAGENET_CLASSES = 1000
_IMAGENET_FIRST = re.compile(r"(?<![a-z])tench\b|n01440764", re.IGNORECASE)
_BACKGROUND = re.compile(r"background|unlabell?ed|^\?+$|^n/a$", re.IGNORECASE)

_ADVICE = (
    "pass --label-offset 0 if its first line names class 0, 1 if its second line does, "
    "or -1 if its first line names class 1"
)


@attrs.frozen
class Labels:
    path: Path
    lines: tuple[str, ...]
    #: How many lines come before that of class 0, if the user has said so.
    offset: int | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(filter(None, self.lines))

    def for_outputs(self, counts: Sequence[int]) -> dict[int, tuple[str, ...]]:
        """The names, for each of these numbers of classes that the file is meant for."""
        if self.offset is not None and counts:
            named = len(self.lines) - self.offset
            counts = [min(counts, key=lambda count: abs(count - named))]
        fitting = {count: names for count in counts if (names := self.for_classes(count))}
        if not fitting:
            classes = " or ".join(map(str, counts)) or "no"
            doubt = f", and it is unclear which line names which class; {_ADVICE}" if counts else ""
            if counts and self.names != self.lines:
                doubt += "; blank lines then count as classes, so delete any that are none"
            raise InputError(
                f"{self.path} has {len(self.names)} labels from {self.names[0]!r} to "
                f"{self.names[-1]!r}; the model scores {classes} classes{doubt}"
            )
        return fitting

    def for_classes(self, count: int) -> tuple[str, ...] | None:
        """A name for each of `count` classes, or None if the file leaves that in doubt.

        An extra line may be a background class at the start or a footer at the end, so the number
        of lines alone never decides which line names which class.
        """
        if self.offset is not None:
            return tuple(self._on_line(index + self.offset) for index in range(count))
        names = self.names
        if count in (_IMAGENET_CLASSES, _IMAGENET_CLASSES + 1):
            first = next((i for i, x in enumerate(names[:3]) if _IMAGENET_FIRST.search(x)), None)
            if first is None and len(names) > count and _BACKGROUND.search(names[0]):
                first = 1
            if first is not None:
                background = names[first - 1] if first else "background"
                is_whole = len(names) - first == _IMAGENET_CLASSES
                return (background, *names[first:])[-count:] if is_whole else None
        # A blank line may be a class without a name, and then the last name is a footer.
        is_double_spaced = not any(map(all, itertools.pairwise(self.lines)))
        if len(names) == count and (names == self.lines or is_double_spaced):
            return names
        if len(self.lines) == count:  # blank lines stand for classes without a name
            return self.lines
        return None

    def for_id(self, class_id: int) -> str:
        """The name of a class that a detector reports. Its number of classes is unknown."""
        if self.offset is None and _BACKGROUND.search(self.names[0]):
            raise InputError(
                f"{self.path} starts with {self.names[0]!r}, which some detectors count as a class "
                f"and others do not; {_ADVICE}"
            )
        if self.offset is None and self.names != self.lines:
            raise InputError(
                f"{self.path} has blank lines, which may stand for classes; "
                "delete them, or pass --label-offset 0 to count them"
            )
        if self.offset is None and class_id >= len(self.lines):
            raise InputError(
                f"{self.path} has {len(self.lines)} labels, but the model reports class "
                f"{class_id}; {_ADVICE}"
            )
        return self._on_line(class_id + (self.offset or 0))

    def _on_line(self, index: int) -> str:
        return self.lines[index] if 0 <= index < len(self.lines) else ""


def read_labels(path: Path, offset: int | None = None) -> Labels:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the labels {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"the labels {path} are not UTF-8 text; save them as UTF-8") from None
    lines = tuple(" ".join(line.split()) for line in text.rstrip().split("\n"))
    if not any(lines):
        raise InputError(f"the labels {path} hold no names")
    if offset is not None and abs(offset) >= len(lines):
        raise InputError(f"--label-offset {offset} is beyond the {len(lines)} lines of {path}")
    return Labels(path, lines, offset)
