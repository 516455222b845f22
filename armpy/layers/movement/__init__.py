"""Layers that move elements and compute nothing: joining, slicing, padding, gathering."""
