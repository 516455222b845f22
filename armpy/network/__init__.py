"""The graph of layers, and the means to build and rewrite it."""

from armpy.network.constant import Constant
from armpy.network.graph import Layer, Network, NotConstantError, Placement, State, Tensor
from armpy.network.rewriting import Rule, Uses, rewrite

__all__ = [
    "Constant",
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
