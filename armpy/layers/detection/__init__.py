"""Layers for detectors: suppressing overlapping boxes, and pooling the regions within them."""
