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
    """`operators` are the main graph's; `kinds` and `parameters` count subgraphs too."""

    operators: Sequence[OperatorOutline]
    kinds: Mapping[str, int]
    parameters: int
