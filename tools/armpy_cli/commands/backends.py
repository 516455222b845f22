"""`armpy backends`."""

from typing import Annotated

import typer

import armpy
from armpy_cli import terminal
from armpy_cli.common_arguments import OptionFlags, parse_options


def backends(
    check: Annotated[
        bool, typer.Option("--check", help="Test GpuAcc's kernels on the OpenCL driver.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the check as JSON.")] = False,
    option: OptionFlags = None,
) -> None:
    """List the backends, their devices, and why one is missing; or check the OpenCL driver."""
    if check:
        _check(parse_options(option), as_json)
    elif as_json or option:
        raise typer.BadParameter("--json and --option need --check")
    else:
        _list()


def _check(options: dict[str, dict[str, str]], as_json: bool) -> None:
    from armpy_cli.driver_check import check_driver, show_report  # other commands need no cases

    if others := options.keys() - {"gpuacc"}:
        raise typer.BadParameter(f"--check takes options for GpuAcc, not for {min(others)}")
    with terminal.showing_progress("checking"):
        report = check_driver(options.get("gpuacc", {}))
    if as_json:
        terminal.say_json(report, indent=2)
    else:
        show_report(report)
    raise typer.Exit(0 if report["passed"] else 1)


def _list() -> None:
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
