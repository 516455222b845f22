"""Runs plans: workloads and handles for one set of shapes, and sessions that make them."""

from armpy.runtime import control_flow, sequences  # noqa: F401 - they register their drivers
from armpy.runtime.loaded_network import LoadedNetwork
from armpy.runtime.session import Session, load

__all__ = ["LoadedNetwork", "Session", "load"]
