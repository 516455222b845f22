"""The cases of pooling, resizing and detection."""
