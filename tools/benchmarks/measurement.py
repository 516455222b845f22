"""Timing of several runtimes on one model, in interleaved rounds."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
from peers import Arrays, Run

#: Idle thread pools spin for a while, and would take cores from the next runtime.
PAUSE_SECONDS = 0.25
_WARM_UP_SECONDS = 0.05
_ROUND_SECONDS = 0.25
_FEWEST_RUNS = 3

#: One runtime's part of a round. It returns the milliseconds that count.
Turn = Callable[[], float]


@attrs.frozen
class Result:
    """One runtime on one model. A ratio is its time over the fastest peer's in the same round."""

    runtime: str
    median_ms: float
    ratio: float
    ratio_range: tuple[float, float]
    #: The largest difference from the first peer's output, over that output's largest value.
    error: float
    rounds_ms: list[float]


def measure(
    peers: Mapping[str, Run], ours: Mapping[str, Run], inputs: Arrays, rounds: int
) -> list[Result]:
    runs = {**peers, **ours}
    outputs = {name: run(inputs) for name, run in runs.items()}
    expected = outputs[next(iter(peers))]
    times: dict[str, list[float]] = {name: [] for name in runs}
    order = list(runs)
    for _ in range(rounds):
        for name in order:
            time.sleep(PAUSE_SECONDS)
            run_times(runs[name], inputs, _WARM_UP_SECONDS, 1)
            times[name].append(
                statistics.median(run_times(runs[name], inputs, _ROUND_SECONDS, _FEWEST_RUNS))
            )
        order.append(order.pop(0))
    fastest = min((times[name] for name in peers), key=statistics.median)
    results = []
    for name, own in times.items():
        ratios = [mine / theirs for mine, theirs in zip(own, fastest, strict=True)]
        median, ratio = statistics.median(own), statistics.median(ratios)
        error = largest_error(outputs[name], expected)
        results.append(Result(name, median, ratio, (min(ratios), max(ratios)), error, own))
    return results


def take_turns(ours: Turn, peer: str, theirs: Turn, rounds: int) -> dict[str, Any]:
    """A row of the report. Each has one turn off the clock, and they swap places every round."""
    mine: list[float] = []
    other: list[float] = []
    order = [(ours, mine), (theirs, other)]
    for _ in range(1 + rounds):
        for turn, times in order:
            time.sleep(PAUSE_SECONDS)
            times.append(turn())
        order.reverse()
    ratios = [a / b for a, b in zip(mine[1:], other[1:], strict=True)]
    return {
        "value": statistics.median(ratios),
        "range": (min(ratios), max(ratios)),
        "ms": statistics.median(mine[1:]),
        "peer": peer,
        "peer_ms": statistics.median(other[1:]),
    }


def run_times(run: Run, inputs: Arrays, seconds: float, fewest: int) -> list[float]:
    """The milliseconds of each run, repeated for that many seconds."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < fewest:
        run(inputs)
        times.append(1000 * (time.perf_counter() - start))
    return times


def largest_error(actual: Arrays, expected: Arrays) -> float:
    errors = [0.0]
    for name, array in expected.items():
        if name not in actual or actual[name].shape != array.shape:
            return np.inf
        wanted = array.astype(np.float64)
        difference = np.abs(actual[name] - wanted).max(initial=0)
        errors.append(difference / (np.abs(wanted).max(initial=0) or 1))
    return float(np.max(errors))  # unlike Python's max, this keeps a NaN
