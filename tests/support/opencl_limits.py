"""GpuAcc on a device that imitates a smaller one."""

import numpy as np

import armpy

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def limited(opencl, limits, schedule="gpu"):
    options = {"schedule": schedule, "limits": limits, "target": "portable128"}
    return armpy.get_backend(opencl, options)
