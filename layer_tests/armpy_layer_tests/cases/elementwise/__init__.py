"""The cases of elementwise layers."""
