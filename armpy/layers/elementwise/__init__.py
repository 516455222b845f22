"""Layers that compute each element alone: activations, arithmetic, logic, casts and constants."""
