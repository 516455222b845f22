"""The gpu schedule: small tiles, and enough work-items to keep every compute unit busy."""
