"""Times candidate kernels on the device, and keeps the winners in a file for later loads."""

from armpy_opencl.tuning.report import LayerReport, TuningReport
from armpy_opencl.tuning.tune_model import tune

__all__ = ["LayerReport", "TuningReport", "tune"]
