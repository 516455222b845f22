"""Turns the files that a command is given into a model's input arrays."""
