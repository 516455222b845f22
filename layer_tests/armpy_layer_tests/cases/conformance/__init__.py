"""The cases of the recorded conformance data, whose origin is given in conformance/CREDITS.md."""
