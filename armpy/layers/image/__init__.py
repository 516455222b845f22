"""Layers for images, other than convolutions: pooling and resizing."""
