"""Times candidate kernels on the device, and keeps the winners in a file for later loads."""

from armpy_opencl.tuning.model import tune
from armpy_opencl.tuning.report import LayerReport, TuningReport

__all__ = ["LayerReport", "TuningReport", "tune"]
