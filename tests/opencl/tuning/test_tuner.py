"""The kernels are real, and the times are scripted."""

import itertools
import json

import numpy as np
import pytest

import armpy
from armpy_opencl import OpenClBackend
from armpy_opencl.schedule.choices import Choice
from armpy_opencl.schedule.scheduler import Scheduler
from support.free_models import free_session, plan_count

X = np.random.default_rng(1).normal(size=(8, 16)).astype(np.float32)
SMALL, LARGE = (
    np.random.default_rng(2).normal(size=shape).astype(np.float32) for shape in [(16, 32), (32, 64)]
)


@pytest.fixture(autouse=True)
def file(opencl, tmp_path, monkeypatch):
    """The default file. Two candidates a layer keep the compiling short."""
    offered = Scheduler.candidates
    monkeypatch.setattr(Scheduler, "candidates", lambda *given: offered(*given)[:2])
    monkeypatch.setattr("armpy_opencl.compile.disk_cache.tuning_file", lambda: tmp_path / "t.json")
    return tmp_path / "t.json"


def load(timer=None, clock=lambda: 0, **options):
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo(X.shape, X.dtype))
    network.add_output("y", x @ network.add_constant(SMALL) @ network.add_constant(LARGE))
    backend = armpy.get_backend("GpuAcc", {"tune": 100 if timer else 0, **options})
    if timer:
        backend.tuning.tuner.timer, backend.tuning.tuner.clock = timer, clock
    result = armpy.load(network, backend).run(X)["y"]
    tolerance = 0.2 if "precision" in options else 1e-3  # the values reach 100
    np.testing.assert_allclose(result, X @ SMALL @ LARGE, atol=tolerance)
    return backend


def report(backend):
    return backend.tuning.tuner.report


def candidates_win(trial):
    return 0.001 if trial.choices else 0.002


def never(trial):
    raise AssertionError("nothing is left to time")


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_winners_serve_this_load_and_later_ones(schedule):
    tuned = load(candidates_win, schedule=schedule)
    assert len(tuned.scheduler.choices) == 2
    assert [each.speedup for each in report(tuned).layers] == [2, 2]
    assert [each.verdict for each in report(tuned).comparisons] == ["kept"]
    assert load(schedule=schedule).scheduler.choices == tuned.scheduler.choices
    assert load(never, schedule=schedule).scheduler.choices == tuned.scheduler.choices


def test_half_precision_is_tuned_apart():
    assert len(load(candidates_win, precision="float16").scheduler.choices) == 2
    assert not load().scheduler.choices


def test_a_narrow_lead_leaves_the_default():
    tuned = load(lambda trial: 0.00097 if trial.choices else 0.001)
    assert report(tuned).complete
    assert not tuned.scheduler.choices


def test_choices_that_slow_the_whole_model_are_dropped():
    tuned = load(lambda trial: 0.003 if trial.whole and trial.choices else candidates_win(trial))
    assert [each.verdict for each in report(tuned).comparisons] == ["dropped"]
    assert (
        tuned.scheduler.choices == load().scheduler.choices == load(never).scheduler.choices == {}
    )


def test_the_budget_goes_to_the_largest_layer_and_a_rerun_does_the_rest():
    now = [0]

    def slow(trial):
        now[0] += 0 if trial.whole else 5
        return candidates_win(trial)

    first = load(slow, lambda: now[0])
    progress = [(each.shapes, each.tried) for each in report(first).layers]
    assert progress == [("8x32 * 32x64", 1), ("8x16 * 16x32", 0)]
    assert not report(first).complete
    assert len(load().scheduler.choices) == 1
    assert [each.speedup for each in report(load(candidates_win)).layers] == [None, 2]
    assert len(load().scheduler.choices) == 2


def test_an_interrupted_tuning_is_unused_until_it_is_resumed():
    calls = itertools.count()

    def impatient(trial):
        if next(calls) == 30:
            raise KeyboardInterrupt
        return candidates_win(trial)

    with pytest.raises(KeyboardInterrupt):
        load(impatient)
    assert not load().scheduler.choices
    assert [each.speedup for each in report(load(candidates_win)).layers] == [None, 2]
    assert len(load().scheduler.choices) == 2


@pytest.mark.parametrize("reason", ["differs", "does not build"])
def test_a_faulty_candidate_is_skipped(monkeypatch, reason):
    schedule = OpenClBackend.optimize_subgraph

    def faulty(backend, network):
        if backend.scheduler.choices and reason == "does not build":
            raise armpy.DeviceError(reason)
        if backend.scheduler.choices:
            network.outputs["result"] += 1
        schedule(backend, network)

    monkeypatch.setattr(OpenClBackend, "optimize_subgraph", faulty)
    tuned = load(candidates_win)
    assert not tuned.scheduler.choices
    assert [reason in each.skipped[0] for each in report(tuned).layers] == [True, True]


@pytest.mark.parametrize("change", [{"algorithm": "1; }"}, {"tile": [0, 999]}, {"new": 1}])
def test_a_choice_that_is_not_on_offer_is_ignored_and_tuned_again(file, caplog, change):
    tuned = load(candidates_win)
    content = json.loads(file.read_text())
    next(iter(content["devices"][0]["layers"].values()))["choice"].update(change)
    file.write_text(json.dumps(content))
    [kept] = load().scheduler.choices.values()
    assert isinstance(kept, Choice)
    assert "1 stale choices" in caplog.text
    assert load(candidates_win).scheduler.choices == tuned.scheduler.choices


def test_a_named_file_replaces_the_default(file, tmp_path):
    shipped = tmp_path / "shipped.json"
    load(candidates_win, tuning_file=shipped)
    assert not load().scheduler.choices
    assert not file.exists()
    assert len(load(tuning_file=str(shipped)).scheduler.choices) == 2


@pytest.mark.parametrize(
    "options", [{"tune": -1}, {"tune": "soon"}, {"tune": True}, {"tuning_file": 3}]
)
def test_bad_options_are_named(options):
    with pytest.raises(armpy.BackendError, match=f"option {next(iter(options))} takes"):
        armpy.get_backend("GpuAcc", options)


def free_choices(rows, timer=None):
    """What a session with free rows chooses in its first run."""
    backend = armpy.get_backend("GpuAcc", {"tune": 100 if timer else 0, "schedule": "cpu"})
    if timer:
        backend.tuning.tuner.timer = timer
    session = free_session(lambda x: x @ SMALL @ LARGE, ("rows", 16), backends=backend)
    for x in np.resize(X, (rows, 16)), X[:5]:
        np.testing.assert_allclose(session.run(x)["y"], x @ SMALL @ LARGE, atol=1e-3)
    assert plan_count(session) == 1
    return list(backend.scheduler.choices.values())


def test_a_model_with_free_sizes_is_tuned_at_its_first_shape():
    choices = free_choices(len(X), candidates_win)
    assert len(choices) == 2
    assert list(load(schedule="cpu").scheduler.choices.values()) == choices


def test_a_model_with_free_sizes_takes_the_choices_of_the_nearest_tuned_shape(file):
    winners = list(load(candidates_win, schedule="cpu").scheduler.choices.values())
    assert free_choices(500) == winners
    content = json.loads(file.read_text())
    entries = content["devices"][0]["layers"]
    for key, entry in list(entries.items()):
        entries[key.replace("[8,", "[400,")] = entry | {"choice": None}
    file.write_text(json.dumps(content))
    assert free_choices(20) == winners
    assert not set(free_choices(500)) & set(winners)
