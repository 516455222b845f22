"""Works out, while importing, the small tensors that steer a model: shapes, bounds and counts.

Exporters write a size as a little graph, such as Shape, Gather, Mul and Concat before a Reshape.
The importer *follows* such layers, and so gets each element as an expression over the free sizes.
No run computes them, unless it needs their values as data. What cannot be followed is read back
during each run, and becomes further free sizes.

| File | Holds |
|---|---|
| `following.py` | The walk through the layers, with a rule for each kind |
| `integers.py`, `floats.py` | Elementwise operations on one element |
| `readings.py` | Which tensors to read back |
| `guesses.py` | The values that planning assumes for those |
"""

from armpy.formats.common.shape_arithmetic.following import (
    elements_of,
    folded,
    known_numbers,
    known_sizes,
)
from armpy.formats.common.shape_arithmetic.readings import as_sizes, follows_from_sizes

__all__ = [
    "as_sizes",
    "elements_of",
    "folded",
    "follows_from_sizes",
    "known_numbers",
    "known_sizes",
]
