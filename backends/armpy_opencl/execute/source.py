"""Writes the OpenCL C of a launch."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from armpy import DataType
from armpy_opencl.codegen.target import Target
from armpy_opencl.codegen.types import storage_type
from armpy_opencl.compile.templates import Body, kernel_source, render_body
from armpy_opencl.execute.launch import ConvertedSize, Launch, Scalar


def launch_body(launch: Launch, target: Target, prefix: str = "k_") -> Body:
    """The launch's rendered template. The names of its helper functions start with `prefix`."""
    parameters = {"group": launch.group, **launch.parameters}
    return render_body(launch.template, parameters, _arguments(launch), target, prefix)


def launch_source(launch: Launch, target: Target) -> str:
    """A program whose kernel takes the task count, the buffers, the scalars and the fault flag."""
    return kernel_source(launch_body(launch, target), target, launch.group)


def scalar_argument(value: Scalar) -> np.generic:
    if isinstance(value, ConvertedSize):
        return np.int64(value.size).astype(value.dtype)
    return value if isinstance(value, np.generic) else np.int32(value)


def _arguments(launch: Launch) -> Iterator[tuple[str, str]]:
    for name, buffer in launch.buffers.items():
        element = storage_type(buffer.dtype or buffer.handle.info.dtype)
        yield f"__global {'' if buffer.written else 'const '}{element} *", name
    for name, value in launch.scalars.items():
        yield f"const {storage_type(DataType(scalar_argument(value).dtype))}", name
    if launch.fault:
        yield "__global int *", "fault"
