"""Every workaround for the driver PoCL. workarounds.py lists them, with the versions."""
