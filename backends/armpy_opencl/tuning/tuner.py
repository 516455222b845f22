"""The search: it times each layer's candidates within a budget, and then the whole model."""

from __future__ import annotations

import functools
import itertools
import logging
import statistics
import time
from collections.abc import Callable

import attrs

from armpy import ArmpyError, Network
from armpy_opencl.compile.programs import progress
from armpy_opencl.schedule.choices import Choice
from armpy_opencl.tuning.problems import Problem, fields_of
from armpy_opencl.tuning.racing import Sampler, clear_speedup, rounds
from armpy_opencl.tuning.report import Comparison, LayerReport, TuningReport
from armpy_opencl.tuning.trial import Trial, TunableBackend, agree, stores_half
from armpy_opencl.tuning.tuning_file import Entry, TuningFile

_UNTRIED = Entry(None, tried=0, confirmed=True)
_MODEL_ROUNDS = 15
#: The least and the largest share of the budget that is kept back for timing the whole model.
_LEAST_RESERVE, _MOST_RESERVE = 0.15, 0.5

_log = logging.getLogger("armpy")


@attrs.define
class Tuner:
    """Spends one budget, in seconds, on the networks that it is given."""

    backend: TunableBackend
    file: TuningFile
    budget: float
    clock: Callable[[], float] = time.monotonic
    timer: Callable[[Trial], float] = Trial.seconds
    report: TuningReport = attrs.field()

    @report.default
    def _empty_report(self) -> TuningReport:
        return TuningReport(self.file.setup.device, str(self.file.path))

    def tune(self, network: Network, problems: list[Problem], entries: dict[str, Entry]) -> None:
        """Bring `entries` and the file up to date for a network's problems."""
        reports = [_report(each, entries.get(each.key, _UNTRIED)) for each in problems]
        self.report.layers += reports
        pairs = list(zip(problems, reports, strict=True))
        unfinished = [(each, report) for each, report in pairs if report.tried < report.candidates]

        def unconfirmed() -> bool:
            return not all(entries.get(each.key, _UNTRIED).confirmed for each in problems)

        if self.budget <= 0 or not (unfinished or unconfirmed()):
            return
        self.file.update({})  # a file that cannot be written fails before the work
        started = self.clock()
        untuned = Trial(network, self.backend, {}, whole=True)
        check = self.clock() - started + 2 * _MODEL_ROUNDS * self.timer(untuned)
        reserve = min(max(check, _LEAST_RESERVE * self.budget), _MOST_RESERVE * self.budget)
        deadline = started + self.budget - reserve
        for number, (problem, report) in enumerate(unfinished, 1):
            if self.clock() >= deadline:
                break
            try:
                step = f"tuning layer {number} of {len(unfinished)}"
                self._search(problem, report, entries, deadline, step)
            finally:
                if problem.key in entries:
                    self.file.update({problem.key: entries[problem.key]})
        if unconfirmed():
            self._confirm(network, untuned, pairs, entries)
        self.budget -= self.clock() - started

    def _search(
        self,
        problem: Problem,
        report: LayerReport,
        entries: dict[str, Entry],
        deadline: float,
        step: str,
    ) -> None:
        """Race each untried candidate against the best so far."""
        key, network = problem.key, problem.network()
        default = Trial(network, self.backend, {})
        [expected] = default.results()

        def checked(choice: Choice) -> Trial | None:
            try:
                trial = Trial(network, self.backend, {key: choice})
                if agree(trial.results()[0], expected, stores_half(self.backend)):
                    return trial
                reason = "its result differs from the default's"
            except ArmpyError as error:
                reason = str(error).partition("\n")[0]
            report.skipped.append(f"{choice}: {reason}")
            return None

        entry, holder = entries.get(key, _UNTRIED), default
        if entry.choice and (earlier := problem.choice_in(entry)):
            holder = checked(earlier) or default
        if holder is default:
            entry = attrs.evolve(entry, choice=None, confirmed=True)
        for tried, choice in enumerate(problem.candidates[entry.tried + 1 :], entry.tried + 1):
            if (left := deadline - self.clock()) <= 0:
                break
            progress.info(
                "%s, candidate %d of %d, %.0f s left", step, tried, report.candidates, left
            )
            entry = attrs.evolve(entry, tried=tried)
            trial = checked(choice)
            if trial and (speedup := clear_speedup(self._sampler(holder), self._sampler(trial))):
                if holder is default or report.speedup:
                    report.speedup = speedup * (report.speedup or 1)
                holder, entry = trial, Entry(fields_of(choice), tried, confirmed=False)
            entries[key], report.tried, report.choice = entry, tried, entry.choice

    def _confirm(
        self,
        network: Network,
        untuned: Trial,
        pairs: list[tuple[Problem, LayerReport]],
        entries: dict[str, Entry],
    ) -> None:
        """Keep the choices only if the whole model is faster with them.

        A kernel that wins alone may lose among the others, because it shares the caches with them.
        """
        progress.info("timing the tuned model against the untuned one")
        choices = {
            problem.key: choice
            for problem, report in pairs
            if report.choice and (choice := problem.choice_in(entries[problem.key]))
        }
        try:
            tuned = Trial(network, self.backend, choices, whole=True)
            samples = rounds(self._sampler(untuned), self._sampler(tuned))
            times = zip(*itertools.islice(samples, _MODEL_ROUNDS), strict=True)
            before, after = map(statistics.median, times)
            comparison = Comparison(before, after, "kept" if after <= before else "dropped")
        except ArmpyError as error:
            _log.warning("the tuned model does not run, so its choices are dropped: %s", error)
            comparison = Comparison(self.timer(untuned), None, "dropped")
        self.report.comparisons.append(comparison)
        for problem, report in pairs:
            if problem.key in choices:
                if comparison.verdict == "dropped":
                    report.choice = report.speedup = None
                entries[problem.key] = Entry(report.choice, report.tried, confirmed=True)
        self.file.update({key: entries[key] for key in choices})

    def _sampler(self, trial: Trial) -> Sampler:
        return functools.partial(self.timer, trial)


def _report(problem: Problem, entry: Entry) -> LayerReport:
    layer, others = problem.layer, len(problem.candidates) - 1
    shapes = " * ".join("x".join(map(str, each.shape)) for each in layer.inputs[:2])
    tried = min(entry.tried, others)
    return LayerReport(layer.name, shapes, problem.count, others, tried, entry.choice)
