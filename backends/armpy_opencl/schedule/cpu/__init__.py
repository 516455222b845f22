"""The cpu schedule: tiles that fill vector registers, and a few long tasks for each core."""
