"""Turns a network into a plan: simplify, assign to backends, fuse, and lay out memory."""

from armpy.optimizer.plan import Plan, Stage, optimize

__all__ = ["Plan", "Stage", "optimize"]
