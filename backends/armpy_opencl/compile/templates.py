"""Turns launches into OpenCL C, through the Mako templates in kernels/."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from mako.lookup import TemplateLookup

from armpy import DataType
from armpy_opencl.codegen.target import Target
from armpy_opencl.codegen.types import storage_type

if TYPE_CHECKING:
    from armpy_opencl.execute.launch import Launch

KERNEL_NAME = "run_tasks"

#: Templates are found by file name alone, so a name may occur in only one of the folders.
lookup = TemplateLookup(
    [str(Path(__file__).parents[1] / "kernels" / folder) for folder in ("common", "cpu", "gpu")],
    strict_undefined=True,
    filesystem_checks=False,
)


@attrs.frozen(cache_hash=True, order=True)
class Body:
    """A rendered template. `arguments` are the type and name of each parameter after `task`."""

    helpers: str
    statements: str
    arguments: tuple[tuple[str, str], ...]


def launch_body(launch: Launch, target: Target, prefix: str = "k_") -> Body:
    parameters = tuple(
        # The text tells apart numbers that are equal but render differently: 1, 1.0, 0.0, -0.0.
        (name, value, repr(value) if isinstance(value, int | float) else "")
        for name, value in {"group": launch.group, **launch.parameters}.items()
    )
    return _render(launch.template, parameters, tuple(_arguments(launch)), target, prefix)


def launch_source(launch: Launch, target: Target) -> str:
    """A program whose kernel takes the task count, the buffers, the scalars and the fault flag."""
    return _wrap(launch_body(launch, target), target, launch.group)


def probe_source(target: Target) -> str:
    """The least program that shows whether a driver works with the target."""
    body = Body("", "x[task] = x[task] * x[task] + 1.0f;", (("__global float *", "x"),))
    return _wrap(body, target)


def scalar_argument(value: int | np.generic) -> np.generic:
    return value if isinstance(value, np.generic) else np.int32(value)


def _arguments(launch: Launch) -> Iterator[tuple[str, str]]:
    for name, buffer in launch.buffers.items():
        element = storage_type(buffer.dtype or buffer.handle.info.dtype)
        yield f"__global {'' if buffer.written else 'const '}{element} *", name
    for name, value in launch.scalars.items():
        yield f"const {storage_type(DataType(scalar_argument(value).dtype))}", name
    if launch.fault:
        yield "__global int *", "fault"


@functools.lru_cache(maxsize=4096)
def _render(
    name: str,
    parameters: tuple[tuple[str, Any, str], ...],
    arguments: tuple[tuple[str, str], ...],
    target: Target,
    prefix: str,
) -> Body:
    template = lookup.get_template(f"{name}.cl.mako")
    names = {"target": target, "prefix": prefix, **{key: value for key, value, _ in parameters}}
    helpers = template.get_def("helpers").render(**names) if template.has_def("helpers") else ""
    return Body(helpers, template.get_def("body").render(**names), arguments)


@functools.lru_cache(maxsize=4096)
def _wrap(body: Body, target: Target, group: int | None = None) -> str:
    return lookup.get_template("program.cl.mako").render(launched=body, target=target, group=group)
