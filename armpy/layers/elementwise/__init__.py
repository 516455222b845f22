"""Layers that compute each element alone: activations, arithmetic, casts and constants."""
