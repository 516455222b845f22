"""Every workaround for PoCL, with its reason and the versions that need it."""
