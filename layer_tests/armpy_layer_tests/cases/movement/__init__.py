"""The cases of layers that move elements."""
