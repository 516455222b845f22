"""Keeps a model file's first plan and its packed weights on disk, for the next process."""
