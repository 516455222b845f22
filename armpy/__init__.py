"""armpy runs trained networks through interchangeable backends."""

import importlib
from types import ModuleType

from armpy import layers
from armpy.backend import (
    BackendStatus,
    IBackend,
    ILayerSupport,
    IMemoryManager,
    ITensorHandle,
    ITensorHandleFactory,
    IWorkload,
    IWorkloadFactory,
    QueueDescriptor,
    TableBackend,
    WorkloadInfo,
    available_backends,
    backend_statuses,
    get_backend,
    register_backend,
    run_layer,
    unregister_backend,
)
from armpy.errors import (
    ArmpyError,
    BackendError,
    DeviceError,
    InputError,
    InvalidLayerError,
    LifecycleError,
    ModelError,
    UnsupportedError,
)
from armpy.expressions import result_type
from armpy.formats import Signature, TensorSpec
from armpy.generation import Decoder
from armpy.layers import Descriptor
from armpy.network import Network, Placement, Tensor
from armpy.optimizer import Plan, optimize
from armpy.runtime import Session, load
from armpy.runtime.cluster import map_on_cluster
from armpy.runtime.quantizing import dequantize, quantize
from armpy.tensor import DataType, Quantization, TensorInfo

__version__ = "0.1.0"

__all__ = [
    "ArmpyError",
    "BackendError",
    "BackendStatus",
    "DataType",
    "Decoder",
    "Descriptor",
    "DeviceError",
    "IBackend",
    "ILayerSupport",
    "IMemoryManager",
    "ITensorHandle",
    "ITensorHandleFactory",
    "IWorkload",
    "IWorkloadFactory",
    "InputError",
    "InvalidLayerError",
    "LifecycleError",
    "ModelError",
    "Network",
    "Placement",
    "Plan",
    "Quantization",
    "QueueDescriptor",
    "Session",
    "Signature",
    "TableBackend",
    "Tensor",
    "TensorInfo",
    "TensorSpec",
    "UnsupportedError",
    "WorkloadInfo",
    "available_backends",
    "backend_statuses",
    "dequantize",
    "get_backend",
    "layers",
    "load",
    "map_on_cluster",
    "optimize",
    "quantize",
    "register_backend",
    "result_type",
    "run_layer",
    "unregister_backend",
]


def __getattr__(name: str) -> ModuleType:
    """Import on first use what running a model does not need."""
    if name not in ("analysis", "onnx_backend"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
