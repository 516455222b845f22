"""Tensors in a device's memory."""
