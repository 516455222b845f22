"""What every cache on disk shares: its folders, and the digest that ties it to armpy's code."""
