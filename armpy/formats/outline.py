"""What a model file holds, in its own terms, whether or not armpy can run it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from armpy.errors import UnsupportedError

if TYPE_CHECKING:
    from armpy.formats.model import Model


@attrs.frozen
class OperatorOutline:
    """An operator, with the names of the tensors that it reads and writes."""

    name: str
    kind: str
    inputs: Sequence[str]
    outputs: Sequence[str]


@attrs.frozen
class Outline:
    """`operators` are the main graph's; `kinds` and `parameters` count subgraphs too."""

    operators: Sequence[OperatorOutline]
    kinds: Mapping[str, int]
    parameters: int


class IncompleteModelError(UnsupportedError):
    """A model needs what is `missing`. It can be described, but not built."""

    def __init__(self, message: str, model: Model, missing: Sequence[str]) -> None:
        super().__init__(message)
        self.model, self.missing = model, missing

    def __reduce__(self) -> tuple[Any, ...]:
        return UnsupportedError, self.args  # a parsed model cannot cross to another process
