"""The cases of convolutions and matrix products."""
