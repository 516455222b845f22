"""The cases of pooling and resizing."""
