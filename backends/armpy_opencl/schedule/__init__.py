"""Turns convolutions and matrix products into layers that pack weights and a tiled kernel."""
