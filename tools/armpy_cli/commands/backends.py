"""`armpy backends`."""

import armpy
from armpy_cli import terminal


def backends() -> None:
    """List the backends, their devices, and why one is missing."""
    for status in armpy.backend_statuses():
        if status.backend is None:
            terminal.say(f"{status.id}: unavailable", "bold red")
            for line in status.reason.splitlines():
                terminal.say(f"  {line}")
            continue
        terminal.say(f"{status.id}: runs on {status.backend.device_name}", "bold")
        devices = status.backend.list_devices()
        if devices != [status.backend.device_name]:
            for device in devices:
                terminal.say(f"  {device}")
