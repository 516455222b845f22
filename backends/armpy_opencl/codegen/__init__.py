"""Writes the pieces of OpenCL C that kernel templates share. It never touches a device."""
