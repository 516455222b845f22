"""Repeating a step over a sequence."""
