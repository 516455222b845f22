"""The inputs that the cases of several reductions share."""

import numpy as np

from armpy_layer_tests.operands import QUINT8, TypeLike, literal
from armpy_layer_tests.scenarios import SHAPES

TIES_AND_NANS = literal(
    [[1, np.nan, 3, np.nan, 3], [0.0, -np.inf, -0.0, np.inf, -np.inf]], "float32"
)
#: A shape, and the axis to work along.
LINES = {
    "first-axis": ((7, 3, 19), 0),
    "middle-axis": ((3, 21, 19), 1),
    "last-axis": ((3, 67), -1),
    "rank8": (SHAPES["rank8"], -2),
    "empty": ((0, 5), 1),
}
KINDS: tuple[TypeLike, ...] = ("float32", "float16", "int32", QUINT8)
#: Lengths on either side of each vector width, and some long enough to be summed in several blocks.
ROW_LENGTHS = (1, 3, 8, 15, 16, 17, 64, 384, 1024, 5003)
