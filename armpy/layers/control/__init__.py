"""Control flow: repeating a step over a sequence."""
