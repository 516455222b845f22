"""Finds, chooses and opens an OpenCL device, and says what it offers."""
