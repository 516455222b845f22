"""Keeps a saved model's first plan and its packed weights on disk, for the next process."""
