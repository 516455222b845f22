"""The graph of layers, with static shapes, and the means to build and rewrite it."""

from armpy.network.constant import Constant
from armpy.network.graph import Folder, Layer, Network, Placement, State
from armpy.network.rewriting import Rule, Uses, rewrite
from armpy.network.tensor import NotConstantError, Tensor

__all__ = [
    "Constant",
    "Folder",
    "Layer",
    "Network",
    "NotConstantError",
    "Placement",
    "Rule",
    "State",
    "Tensor",
    "Uses",
    "rewrite",
]
