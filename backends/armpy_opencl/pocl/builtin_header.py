"""Spares PoCL's compiler the declarations of the built-in functions that a program never names.

PoCL has clang read all 14,000 of them for every program, which takes three quarters of a small
program's build. Defining the header's guard skips it. The program then starts with the header's own
lines for the functions that it names, so it compiles to the same code.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import re
import sys
from pathlib import Path

from armpy_opencl.c_library import library_at
from armpy_opencl.cl_api import cl

SKIPS_HEADER = "-D_OPENCL_H_"
_HEADER = "share/pocl/include/opencl-c.h"
#: Where the `pocl` extra keeps what other builds have right in their prefix.
_WHEEL_PREFIX = "pocl_binary_distribution/.libs"
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_DIRECTIVE_OR_DECLARATION = re.compile(r"\s*(#(?:.*\\\n)*.*|[^;#]*;)")


def declarations_for(source: str, device: cl.Device) -> str:
    """What the source needs of the header. If that cannot be told, it is empty."""
    hides_names = "##" in source or re.search(r"#\s*include", source)
    header = None if hides_names else _header_of(device)
    return _excerpt(_statements(header), set(re.findall(r"\w+", source))) if header else ""


def _excerpt(statements: list[tuple[str | None, str]], names: set[str]) -> str:
    kept = ["#undef _OPENCL_H_"]
    for name, text in statements:
        if name is None and text.startswith("#endif") and kept[-1].startswith("#if"):
            kept.pop()  # the condition has nothing left to guard
        elif name is None or name in names:
            kept.append(text)
    return "\n".join([*kept, "#line 1\n"])


@functools.cache
def _statements(header: Path) -> list[tuple[str | None, str]]:
    """Each directive and declaration, with the name of the function that it declares, if any."""
    texts = _DIRECTIVE_OR_DECLARATION.findall(_COMMENT.sub("", header.read_text("utf-8")))
    # PoCL includes the header of types and macros by itself.
    return [(_function_name(text), text) for text in texts if not text.startswith("#include")]


def _function_name(statement: str) -> str | None:
    start, bracket, _ = statement.partition("(")
    return start.split()[-1].lstrip("*") if bracket and not start.startswith("#") else None


@functools.cache
def _header_of(device: cl.Device) -> Path | None:
    """A device's record starts with the address of a table in its own driver's library."""
    if sys.platform != "linux":
        return None
    with contextlib.suppress(AttributeError, OSError, UnicodeError):
        if library := library_at(ctypes.c_void_p.from_address(device.int_ptr).value):
            prefixes = Path(library.decode()).resolve().parents[:3]
            paths = (x / inner / _HEADER for x in prefixes for inner in ("", _WHEEL_PREFIX))
            return next(filter(Path.is_file, paths), None)
    return None
