"""Passes an expression's constants to its kernel."""

from __future__ import annotations

from armpy.expressions import Expression
from armpy_opencl.codegen.expressions import ExpressionCode
from armpy_opencl.execute.launch import Scalar, typed_scalar


def expression_scalars(code: ExpressionCode, expression: Expression) -> dict[str, Scalar]:
    """The code's own scalars, and the free sizes of the typed expression that it was made from."""
    sizes = {
        name: typed_scalar(expression.steps[at].value, expression.type_of(at).numpy)
        for at, name in code.size_names.items()
    }
    return {**code.scalars, **sizes}
