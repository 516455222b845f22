"""`armpy layer-tests`."""

from __future__ import annotations

import collections
import contextlib
import functools
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import armpy
import armpy_layer_tests as harness
from armpy.backend.registry import choose_backends
from armpy_cli import terminal
from armpy_cli.common_arguments import OptionFlags, parse_options
from armpy_cli.outputs.files import check_destination, check_suffix, writing
from armpy_layer_tests import LayerCase, LayerTestResult, Status, reports

_FAILURES_SHOWN = 20
_REASONS_SHOWN = 10


def layer_tests(
    backend: Annotated[
        str, typer.Option("--backend", "-b", metavar="ID", help="The backend to test.")
    ],
    pattern: Annotated[
        str, typer.Option("-k", metavar="FILTER", help="Run the cases whose names contain this.")
    ] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="ID", help="Compare with this backend on random layers.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Of the random layers. Default: 0.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="How many. Default: 200.")] = None,
    option: OptionFlags = None,
) -> None:
    """Run the layer tests on a backend, or compare two backends on random layers."""
    options = parse_options(option, [backend, against] if against else [backend])
    if junit:
        check_suffix("--junit", junit, ".xml")
        check_destination(junit, options=options)
    [tested] = choose_backends(backend, options)
    if against is None:
        if (seed, count) != (None, None):
            raise typer.BadParameter("--seed and --count need --against")
        cases, run = harness.all_cases(), functools.partial(harness.run_case, backend=tested)
    else:
        [trusted] = choose_backends(against, options)
        if trusted.id == tested.id:
            raise armpy.BackendError(f"{tested.id} would be compared with itself; name another")
        seed, count = seed or 0, count or 200
        cases = tuple(harness.random_cases(seed, count))
        run = functools.partial(
            harness.compare_backends,
            backend=tested,
            against=trusted,
            flags=[f"--seed={seed}", f"--count={count}"],
        )
    chosen = _select(cases, pattern)
    results = _run_all(chosen, run)
    summary = {"backend": tested.id, "device": tested.device_name} | reports.summarize(results)
    if as_json:
        terminal.say_json(summary, indent=2)
    else:
        _show(summary, results)
    if junit:
        with writing(junit) as file:
            file.write(reports.junit_xml(tested.id, results))
    if reports.is_empty_pass(results):
        raise armpy.BackendError(f"{tested.id}: {reports.NOTHING_COMPUTED}")
    raise typer.Exit(1 if summary["failed"] else 0)


def _select(cases: Sequence[LayerCase], pattern: str) -> list[LayerCase]:
    """The case of exactly this name, or else those whose names contain it in any letter case."""
    chosen = [case for case in cases if case.name == pattern] or [
        case for case in cases if pattern.casefold() in case.name.casefold()
    ]
    if not chosen:
        raise armpy.InputError(f"no case's name contains {pattern!r}; one is {cases[0].name!r}")
    return chosen


def _run_all(
    cases: Sequence[LayerCase], run: Callable[[LayerCase], LayerTestResult]
) -> list[LayerTestResult]:
    results, failed, progress = [], 0, logging.getLogger("armpy.progress")
    # What a backend under test prints must not spoil the JSON.
    with terminal.showing_progress("testing"), contextlib.redirect_stdout(sys.stderr):
        for position, case in enumerate(cases, 1):
            progress.info("case %d of %d, %d failed: %s", position, len(cases), failed, case.name)
            results.append(run(case))
            failed += results[-1].status is Status.FAILED
    return results


def _show(summary: dict[str, Any], results: Sequence[LayerTestResult]) -> None:
    failures = [each for each in results if each.status is Status.FAILED]
    for failure in failures[:_FAILURES_SHOWN]:
        for line in [*str(failure).splitlines(), ""]:
            terminal.say(line)
    if more := len(failures[_FAILURES_SHOWN:]):
        terminal.say(f"{more} more failed; --json lists them all")
    rows = [[*map(str, counts.values()), layer] for layer, counts in summary["layers"].items()]
    terminal.say_table([[*Status, "layer"], *rows])
    reasons = collections.Counter(r.message for r in results if r.status is Status.UNSUPPORTED)
    for reason, times in reasons.most_common(_REASONS_SHOWN):
        terminal.say(f"{times} unsupported: {reason}")
    if len(reasons) > _REASONS_SHOWN:
        terminal.say(f"and {len(reasons) - _REASONS_SHOWN} more reasons; --json lists them all")
    totals = ", ".join(f"{summary[status]} {status}" for status in Status)
    style = "bold red" if failures else "bold"
    terminal.say(f"{summary['backend']} on {summary['device']}: {totals}", style)
