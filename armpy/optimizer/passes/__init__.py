"""The rewrites of a network, one module each. `simplification.py` gives their order."""
