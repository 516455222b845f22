"""Keeps a driver's faults out of results: kernels are used once they have given known answers."""
