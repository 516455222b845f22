"""A workload, and the descriptions that it is made from."""

from __future__ import annotations

import abc
from collections.abc import Iterable
from typing import Any, ClassVar, Protocol

import attrs

from armpy.backend.handles import ITensorHandle
from armpy.errors import DeviceError, InvalidLayerError, LifecycleError, UnsupportedError
from armpy.layers import Descriptor
from armpy.network import Layer
from armpy.tensor import TensorInfo


class WorkloadBackend(Protocol):
    """What any workload may assume of the backend that made it. Every `IBackend` fits."""

    id: ClassVar[str]
    options: dict[str, Any]


def _infos(infos: Iterable[TensorInfo]) -> tuple[TensorInfo, ...]:
    return tuple(infos)


def _handles(handles: Iterable[ITensorHandle]) -> tuple[ITensorHandle, ...]:
    return tuple(handles)


@attrs.frozen
class WorkloadInfo:
    """The shapes and types of a layer's tensors."""

    inputs: tuple[TensorInfo, ...] = attrs.field(converter=_infos)
    outputs: tuple[TensorInfo, ...] = attrs.field(converter=_infos)

    @classmethod
    def of(cls, layer: Layer) -> WorkloadInfo:
        return cls([each.info for each in layer.inputs], [each.info for each in layer.outputs])


@attrs.frozen
class WorkloadTime:
    """How long one run of a workload took, and the names of the kernels that it ran."""

    seconds: float
    kernels: tuple[str, ...]


@attrs.frozen
class QueueDescriptor:
    """A layer's descriptor with the handles that it reads and writes."""

    descriptor: Descriptor
    inputs: tuple[ITensorHandle, ...] = attrs.field(converter=_handles)
    outputs: tuple[ITensorHandle, ...] = attrs.field(converter=_handles)

    @property
    def info(self) -> WorkloadInfo:
        return WorkloadInfo(
            [each.info for each in self.inputs], [each.info for each in self.outputs]
        )

    def validate(self) -> None:
        """Raise InvalidLayerError unless the handles fit the descriptor."""
        if not isinstance(self.descriptor, Descriptor):
            raise InvalidLayerError(f"{self.descriptor!r} is not a layer descriptor")
        if not all(isinstance(each, ITensorHandle) for each in (*self.inputs, *self.outputs)):
            raise self.descriptor.error("inputs and outputs must be tensor handles")
        if len(set(self.outputs)) != len(self.outputs):
            raise self.descriptor.error("one handle is given for two outputs")
        info = self.info
        self.descriptor.resolve_outputs(info.inputs, info.outputs)


class WorkloadError(UnsupportedError, DeviceError):
    """A backend finds, as it creates or configures workloads, that it cannot run some of them.

    The layers in `reasons` go to the next backend. With `retry`, the backend has changed what it
    supports or which kernels it chooses, and is asked again.
    """

    def __init__(
        self,
        message: str,
        reasons: Iterable[tuple[QueueDescriptor, str]] = (),
        *,
        retry: bool = False,
    ) -> None:
        super().__init__(message)
        #: Why each workload cannot run. It keeps no handle, and so no memory, alive.
        self.reasons = [(queue.descriptor, queue.info, reason) for queue, reason in reasons]
        self.retry = retry

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args

    @classmethod
    def refusal(cls, backend_id: str, queue: QueueDescriptor, reason: str) -> WorkloadError:
        return cls(f"{backend_id} cannot run {queue.descriptor.kind}: {reason}", [(queue, reason)])


class IWorkload(abc.ABC):
    """One layer, ready to run on a backend.

    A subclass supplies `run`, and perhaps `configure` and `why_unsupported`. Callers use
    `post_allocation_configure` and `execute`, which check the order of the steps.
    """

    def __init__(self, queue: QueueDescriptor, backend: WorkloadBackend | None = None) -> None:
        self.queue = queue
        self.descriptor: Any = queue.descriptor
        self.inputs: tuple[Any, ...] = queue.inputs
        self.outputs: tuple[Any, ...] = queue.outputs
        self.backend: Any = backend
        self._constant_versions: list[int] | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.descriptor.kind}>"

    @classmethod
    def why_unsupported(cls, descriptor: Any, info: WorkloadInfo, backend: Any) -> str | None:
        """The reason why this class cannot run the layer, or None if it can."""
        return None

    def configure(self) -> None:  # noqa: B027 - most workloads have nothing to prepare
        """Prepare: every handle has memory, and the constant ones hold their values."""

    @abc.abstractmethod
    def run(self) -> None:
        """Compute the outputs, or enqueue the work that does."""

    def post_allocation_configure(self) -> None:
        """Compile, pack constant weights and bind arguments."""
        self._require_memory("post_allocation_configure")
        self._require_values("post_allocation_configure", constants_only=True)
        self.configure()
        self._constant_versions = self._current_constant_versions()

    def execute(self) -> None:
        """Run, or enqueue. An output's `to_numpy` waits for the result."""
        kind = self.descriptor.kind
        if self._constant_versions is None:
            self._require_memory("execute")
            raise LifecycleError(f"{kind}: call post_allocation_configure() before execute()")
        if self._constant_versions != self._current_constant_versions():
            raise LifecycleError(
                f"{kind}: a constant input has changed; call post_allocation_configure() again"
            )
        self._require_values("execute", constants_only=False)
        self.run()
        for handle in self.outputs:
            handle.version += 1

    def _current_constant_versions(self) -> list[int]:
        return [handle.version for handle in self.inputs if handle.info.constant]

    def _require_memory(self, step: str) -> None:
        for role, handles in (("input", self.inputs), ("output", self.outputs)):
            for position, handle in enumerate(handles):
                if not handle.is_allocated:
                    raise LifecycleError(
                        f"{self.descriptor.kind}: {role} {position} has no memory; "
                        f"call allocate() on it before {step}()"
                    )

    def _require_values(self, step: str, constants_only: bool) -> None:
        for position, handle in enumerate(self.inputs):
            if not handle.version and (handle.info.constant or not constants_only):
                raise LifecycleError(
                    f"{self.descriptor.kind}: input {position} holds nothing; "
                    f"call copy_from() on it before {step}()"
                )
