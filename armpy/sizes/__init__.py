"""Free sizes: integers that differ from one request to the next.

A `Size` is an expression over a model's free sizes that also knows its value in the *example*, the
request that is being planned. Code that was written for plain integers works on it:

- Arithmetic builds a longer expression.
- A comparison gives the example's answer, and records it as a *guard*. The plan then serves every
  request that passes its guards.
- `int`, `range` and NumPy *pin* it, with a guard that it equals the example's value. That is always
  right, but each other value then needs a plan of its own.

The functions here ask the same questions without a guard. All of them take plain integers too.
"""

from armpy.sizes.evaluation import evaluator
from armpy.sizes.free_sizes import FreeSizes
from armpy.sizes.questions import (
    at_least,
    choose,
    equal,
    largest,
    per_request,
    planned_empty,
    same,
    smallest,
    surely_at_least,
)
from armpy.sizes.size import Size, index
from armpy.sizes.substitution import example, holds_sizes, pinned, sizes_in, substituted

__all__ = [
    "FreeSizes",
    "Size",
    "at_least",
    "choose",
    "equal",
    "evaluator",
    "example",
    "holds_sizes",
    "index",
    "largest",
    "per_request",
    "pinned",
    "planned_empty",
    "same",
    "sizes_in",
    "smallest",
    "substituted",
    "surely_at_least",
]
