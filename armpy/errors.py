"""The exceptions that armpy raises."""

import contextlib
from collections.abc import Iterator


class ArmpyError(Exception):
    """The base of every error that a caller's input can cause.

    Examples:
        >>> try:
        ...     armpy.load("absent.onnx")
        ... except armpy.ArmpyError as error:
        ...     print(type(error).__name__)
        ModelError
    """


class InvalidLayerError(ArmpyError):
    """A descriptor, a tensor description or the way they are combined makes no sense."""


class LifecycleError(ArmpyError):
    """A step came before one that it depends on, or a session is closed or was forked."""


class UnsupportedError(ArmpyError):
    """The request is valid, but armpy or the chosen backends cannot run it."""


class ModelError(ArmpyError):
    """A model file is missing, unreadable or inconsistent."""


class InputError(ArmpyError):
    """Data given at run time has the wrong name, shape, type or values."""


class BackendError(ArmpyError):
    """A backend is unknown, unavailable or wrongly configured."""


class DeviceError(ArmpyError):
    """A device failed to build, allocate or run."""


def out_of_memory(error: MemoryError) -> DeviceError:
    return DeviceError(f"the host is out of memory: {error}".removesuffix(": "))


@contextlib.contextmanager
def reporting_memory() -> Iterator[None]:
    """Turn a MemoryError that is raised meanwhile into a DeviceError."""
    try:
        yield
    except MemoryError as error:
        raise out_of_memory(error) from error
