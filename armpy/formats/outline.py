"""What a model file holds, in its own terms, whether or not armpy can run it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs


@attrs.frozen
class OperatorOutline:
    """An operator, with the names of the tensors that it reads and writes."""

    name: str
    kind: str
    inputs: Sequence[str]
    outputs: Sequence[str]


@attrs.frozen
class Outline:
    """A summary of a file.

    `operators` are those of the main graph. `kinds` counts the operators by kind, and `parameters`
    counts the stored values; both include the subgraphs.
    """

    operators: Sequence[OperatorOutline]
    kinds: Mapping[str, int]
    parameters: int
