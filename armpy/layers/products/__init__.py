"""Layers that sum products: convolutions and matrix products."""
