"""The passes that help every backend, in the order in which they run."""

from __future__ import annotations

from armpy.network import Network, rewrite
from armpy.optimizer.dequantizing import sink_dequantization
from armpy.optimizer.layouts import to_channels_last
from armpy.optimizer.padding import fold_padding
from armpy.optimizer.patterns import fuse_patterns
from armpy.optimizer.reshapes import merge_reshapes
from armpy.optimizer.resizing import convolve_before_resizing
from armpy.optimizer.scaling import fold_scaling
from armpy.optimizer.transposes import sink_transposes


def simplify(network: Network) -> None:
    rewrite(network, merge_reshapes)
    rewrite(network, sink_dequantization)
    rewrite(network, merge_reshapes)
    rewrite(network, to_channels_last)
    sink_transposes(network)
    rewrite(network, merge_reshapes)
    rewrite(network, fuse_patterns)
    fold_scaling(network)
    rewrite(network, fold_padding)
    rewrite(network, convolve_before_resizing)
