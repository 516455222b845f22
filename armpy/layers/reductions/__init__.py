"""Layers that combine the elements along axes: sums, searches, softmax and normalisation."""
