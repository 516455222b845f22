"""The drivers of branches, loops and sequences."""

from armpy.runtime.control import flow, sequences  # noqa: F401 - they register their drivers
