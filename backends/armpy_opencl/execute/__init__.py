"""Binding launches to their arguments, and enqueueing them."""
