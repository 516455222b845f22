"""A workload, and the descriptions that it is made from."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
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
    """The shapes and types of a layer's tensors.

    Attributes:
        inputs: An info for each input, in the layer's order.
        outputs: An info for each output.
    """

    inputs: tuple[TensorInfo, ...] = attrs.field(converter=_infos)
    outputs: tuple[TensorInfo, ...] = attrs.field(converter=_infos)

    @classmethod
    def of(cls, layer: Layer) -> WorkloadInfo:
        return cls([each.info for each in layer.inputs], [each.info for each in layer.outputs])


@attrs.frozen
class WorkloadTime:
    """What a profile learns from one run of a workload.

    Attributes:
        seconds: How long the run took.
        kernels: The names of the kernels that it ran.
    """

    seconds: float
    kernels: tuple[str, ...]


@attrs.frozen
class QueueDescriptor:
    """A layer together with its memory. A workload is created from one.

    Attributes:
        descriptor: The layer.
        inputs: The handles that it reads, in the layer's order.
        outputs: The handles that it writes. One of them may be an input too.
    """

    descriptor: Descriptor
    inputs: tuple[ITensorHandle, ...] = attrs.field(converter=_handles)
    outputs: tuple[ITensorHandle, ...] = attrs.field(converter=_handles)

    @property
    def info(self) -> WorkloadInfo:
        """The shapes and types of the handles."""
        return WorkloadInfo(
            [each.info for each in self.inputs], [each.info for each in self.outputs]
        )

    def validate(self) -> None:
        """Check that the handles fit the descriptor.

        Raises:
            InvalidLayerError: Their number, shapes or types are wrong, or one handle is given for
                two outputs.
        """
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

    A session that is being loaded then gives those layers to the next backend.

    Args:
        message: What went wrong.
        reasons: The queue descriptor of each workload that cannot run, with the reason.
        retry: Whether the backend has changed what it supports or which kernels it chooses, and
            should be asked again.
    """

    def __init__(
        self,
        message: str,
        reasons: Iterable[tuple[QueueDescriptor, str]] = (),
        *,
        retry: bool = False,
    ) -> None:
        super().__init__(message)
        #: Why each workload cannot run. Handles are left out, so that their memory can be freed.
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

    Args:
        queue: The layer and its handles, which need no memory yet.
        backend: The backend that creates the workload.

    Attributes:
        queue: The queue descriptor that was given.
        backend: The backend that was given.
        descriptor: The layer.
        inputs: The handles that the workload reads.
        outputs: The handles that it writes.
        scratch: On a backend that `resizes`: handles that only this workload uses, which get their
            memory after `configure`. They may lie in an arena, so a run finds garbage in them.

    Examples:
        >>> backend = armpy.get_backend("CpuRef")
        >>> handles = backend.create_tensor_handle_factory()
        >>> x, y = (handles.create_tensor_handle(armpy.TensorInfo((2,))) for _ in range(2))
        >>> queue = armpy.QueueDescriptor(armpy.layers.ActivationDescriptor("relu"), [x], [y])
        >>> workload = backend.create_workload_factory().create_workload(queue)
        >>> x.allocate()
        >>> y.allocate()
        >>> workload.post_allocation_configure()
        >>> x.copy_from([-1, 2])
        >>> workload.execute()
        >>> y.to_numpy()
        array([0., 2.], dtype=float32)
    """

    def __init__(self, queue: QueueDescriptor, backend: WorkloadBackend | None = None) -> None:
        self.queue = queue
        self.descriptor: Any = queue.descriptor
        self.inputs: tuple[Any, ...] = queue.inputs
        self.outputs: tuple[Any, ...] = queue.outputs
        self.backend: Any = backend
        self.scratch: list[Any] = []
        self._constant_versions: list[int] | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.descriptor.kind}>"

    @classmethod
    def why_unsupported(cls, descriptor: Any, info: WorkloadInfo, backend: Any) -> str | None:
        """Say why this class cannot run a layer. A `TableBackend` asks before it creates one.

        Args:
            descriptor: The layer, which is known to be valid.
            info: The shapes and types of its tensors.
            backend: The backend that asks.

        Returns:
            A reason that users can read, or None if the class can run the layer.
        """
        return None

    def configure(self) -> None:  # noqa: B027 - most workloads have nothing to prepare
        """Compile kernels and pack weights. Every handle has memory, and constants have values.

        Raises:
            WorkloadError: The device cannot run the layer after all.
        """

    def reshape(self, values: Sequence[int]) -> None:  # noqa: B027 - optional
        """Prepare for a request's sizes, on a backend that `resizes`. The handles may have moved.

        Args:
            values: The values of the plan's variables, for `armpy.sizes.evaluator`.
        """

    @abc.abstractmethod
    def run(self) -> None:
        """Write every element of the outputs, or enqueue the work that does."""

    def post_allocation_configure(self) -> None:
        """Check the handles and call `configure`. Call it again after a constant has changed.

        Raises:
            LifecycleError: A handle has no memory, or a constant input has no values.
            WorkloadError: The device cannot run the layer after all.
        """
        self._require_memory("post_allocation_configure")
        self._require_values("post_allocation_configure", constants_only=True)
        self.configure()
        if getattr(self.backend, "resizes", False):  # no size is free here
            for handle in self.scratch:
                handle.allocate()
            self.reshape(())
        self._constant_versions = self._current_constant_versions()

    def execute(self) -> None:
        """Check the handles and call `run`. An output's `to_numpy` waits for the result.

        Raises:
            LifecycleError: The workload has not been configured, a constant has changed since it
                was, or an input has no values.
        """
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
