"""Layers that combine the elements along axes: sums, ranks, softmax and normalisation."""
