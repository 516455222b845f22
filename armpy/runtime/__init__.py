"""Runs plans: a session picks one for each request, and its stages do the work."""

from armpy.runtime import control  # noqa: F401 - it registers its drivers
from armpy.runtime.loaded_network import LoadedNetwork
from armpy.runtime.loading import load
from armpy.runtime.session import Session

__all__ = ["LoadedNetwork", "Session", "load"]
