"""Limits on the calls between a file's functions or subgraphs, since nested calls multiply."""

MAX_CALL_DEPTH = 32
#: The most operators that a model may have, with every call expanded.
MAX_OPERATORS = 1_000_000
