"""Elementwise expressions: traced from Python, typed once, evaluated by each backend."""

from armpy.expressions.evaluation import convert, evaluate
from armpy.expressions.expression import Expression, Step
from armpy.expressions.operators import Operators
from armpy.expressions.promotion import result_type, typed
from armpy.expressions.tracing import Symbol, as_symbol, call, inline, trace

__all__ = [
    "Expression",
    "Operators",
    "Step",
    "Symbol",
    "as_symbol",
    "call",
    "convert",
    "evaluate",
    "inline",
    "result_type",
    "trace",
    "typed",
]
