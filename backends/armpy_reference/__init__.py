"""CpuRef: every layer in whole-array NumPy, short enough to read as its definition."""

from armpy_reference.backend import ReferenceBackend

__all__ = ["ReferenceBackend"]
