"""An operator's Python signature says which inputs and options a model must give it."""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from armpy.errors import ModelError


@attrs.frozen(slots=False)
class OperatorFunction:
    """A function that takes an operator's inputs by position, and its options by keyword."""

    function: Callable[..., Any]

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        """The annotations, evaluated. A `functools.partial` has those of its function."""
        return typing.get_type_hints(getattr(self.function, "func", self.function))

    @functools.cached_property
    def keyword_types(self) -> dict[str, Any]:
        """The annotation of each keyword-only parameter."""
        names = (p.name for p in self.signature.parameters.values() if p.kind is p.KEYWORD_ONLY)
        return {name: self.hints.get(name, Any) for name in names}

    def check_call(self, inputs: Sequence[object], keywords: Mapping[str, object]) -> None:
        """Refuse what does not fit. An omitted input is None, which its annotation must allow."""
        try:
            bound = self.signature.bind(*inputs, **keywords)
        except TypeError as error:
            raise ModelError(f"its inputs or options do not fit: {error}") from None
        for name, given in bound.arguments.items():
            values = given if isinstance(given, tuple) else [given]
            if any(each is None for each in values) and not self._allows_none(name):
                raise ModelError(f"{'option' if name in keywords else 'input'} {name} is missing")

    def _allows_none(self, name: str) -> bool:
        hint = self.hints.get(name, Any)
        return hint is Any or types.NoneType in typing.get_args(hint)
