"""Constant values that are named by their content and computed only when someone needs them."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from armpy.tensor import Array

_RETAINED_BYTES = 1 << 16


class Constant:
    """The value of a constant tensor: given, or computed from other constants when it is needed.

    Its `key` identifies the content without computing it. A model's second plan can therefore find
    its packed weights on the device, and large computed values need not stay in memory.

    Attributes:
        origin: What its maker says that it comes from, such as a `Folding`, or None.
    """

    __slots__ = ("_compute", "_key", "_recipe", "_sources", "_value", "origin")

    def __init__(
        self,
        compute: Callable[..., Array],
        sources: Sequence[Constant] = (),
        recipe: Callable[[], str] | None = None,
        origin: object = None,
        key: bytes | None = None,
    ) -> None:
        """`compute` gets the sources' values; `recipe` gives a text that identifies it.

        A `key` is that of a constant with the same content, and takes the place of a recipe.
        """
        self._compute, self._sources, self._recipe = compute, sources, recipe
        self.origin = origin
        self._key = key
        self._value: Array | None = None

    @classmethod
    def of(cls, value: Array) -> Constant:
        """Wrap an array, which nobody may change afterwards."""
        return cls(lambda: value)

    def __reduce__(self) -> tuple[Callable[[Array], Constant], tuple[Array]]:
        return Constant.of, (self.value,)

    @property
    def key(self) -> bytes:
        if self._key is None:
            for constant in self._ancestry(lambda each: each._key is None):
                constant._key = constant._digest()
        assert self._key is not None
        return self._key

    def _digest(self) -> bytes:
        if self._recipe is None:
            value = self.value
            digest = hashlib.sha256(f"{value.dtype}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            digest = hashlib.sha256(self._recipe().encode())
            digest.update(b"".join(source.key for source in self._sources))
        return digest.digest()

    @property
    def value(self) -> Array:
        return self.computed(_RETAINED_BYTES)

    def computed(self, retained_bytes: int) -> Array:
        """The value. It and those that it comes from are kept for later if they are so small."""
        if self._value is not None:
            return self._value
        missing = self._ancestry(lambda each: each._value is None)
        readers = Counter(source for constant in missing for source in constant._sources)
        values: dict[Constant, Array] = {}
        for constant in missing:
            value = constant._compute(*(values.get(s, s._value) for s in constant._sources))
            values[constant] = value
            if value.nbytes <= retained_bytes:
                constant._value = value
            for source in constant._sources:
                readers[source] -= 1
                if not readers[source]:
                    values.pop(source, None)
        return values[self]

    def _ancestry(self, wanted: Callable[[Constant], bool]) -> list[Constant]:
        """The `wanted` constants that this one comes from, sources first, and then this one.

        It does not recurse, because a chain of constants may be longer than the recursion limit.
        """
        ordered: dict[Constant, None] = {}
        pending = [self]
        while pending:
            sources = pending[-1]._sources
            if waiting := [each for each in sources if each not in ordered and wanted(each)]:
                pending.extend(waiting)
            else:
                ordered[pending.pop()] = None
        return list(ordered)
