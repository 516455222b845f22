"""Presents a model's outputs to people, and writes a command's files."""
