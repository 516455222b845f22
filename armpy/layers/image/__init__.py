"""Layers for images, other than convolutions: pooling, resizing and detection."""
