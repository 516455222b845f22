"""Asks about layers with free sizes of a backend that knows only plain integers."""

from __future__ import annotations

from armpy.backend import IBackend, ILayerSupport, WorkloadInfo
from armpy.layers import Descriptor
from armpy.network import Network
from armpy.sizes import example, per_request, sizes_in, substituted


def layer_support(backend: IBackend, network: Network) -> ILayerSupport:
    """The backend's layer support, in a form that may be asked about this network's layers."""
    support = backend.get_layer_support()
    return support if backend.resizes or not network.sizes.variables else _PlainSupport(support)


class _PlainSupport(ILayerSupport):
    """Answers for the example. The plan then serves the requests that get the same answers."""

    def __init__(self, support: ILayerSupport) -> None:
        self._support = support

    def why_unsupported(self, descriptor: Descriptor, info: WorkloadInfo) -> str | None:
        return self._support.why_unsupported(example(descriptor), example(info))

    def why_not_direct(self, descriptor: Descriptor, info: WorkloadInfo) -> str | None:
        ask, question = self._support.why_not_direct, (descriptor, info)
        sizes = {size.terms: size for size in sizes_in(question)}

        @per_request
        def is_direct(*values: int) -> int:
            plain = dict(zip(sizes, values, strict=True))
            return int(ask(*substituted(question, lambda size: plain[size.terms])) is None)

        return None if is_direct(*sizes.values()) else ask(*example(question))
