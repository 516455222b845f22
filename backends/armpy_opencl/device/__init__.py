"""Finding and opening an OpenCL device, and what it offers."""
