"""The caches of a decoder, on a toy model whose logits depend on every row and on its place."""

import weakref

import numpy as np
import pytest
from onnx import numpy_helper

import armpy
from armpy.formats import read_model
from armpy.generation import cached_session
from armpy.generation.cached_session import CachedSession
from armpy.generation.names import DecoderNames
from armpy.runtime.loaded_network import LoadedNetwork
from armpy.runtime.states import States
from support.onnx_models import parsed_model

RANDOM = np.random.default_rng(0)
TABLE, HEAD = RANDOM.normal(size=(50, 8)).astype("f"), RANDOM.normal(size=(8, 50)).astype("f")
TOKENS = RANDOM.integers(0, 50, 700).tolist()
JOINS = {
    "concat": "present = Concat<axis=2>(past, rows)",
    "unrecognised": "joined = Concat<axis=2>(past, rows) twice = Neg(joined) present = Neg(twice)",
}
NAMES = {"tokens": "ids", "logits": "logits", "caches": {"past": "present"}, "positions": "places"}


def toy(join=JOINS["concat"], inputs="", outputs="", bias="bias = Constant<value_float=0.0>()"):
    """Row `i` of the cache is its token's embedding times sin(i). The logits sum the rows."""
    model = parsed_model(f"""
        (int64[1,N] ids, int64[1,N] places, float[1,2,P,4] past{inputs})
            => (float[1,N,50] logits, float[1,2,T,4] present{outputs})
        <int64[4] heads = {{1,-1,2,4}}, int64[3] flat = {{1,1,8}}, int64[1] two = {{2}}> {{
            x = Gather(table, ids)
            angles = Cast<to=1>(places) sines = Sin(angles) column = Unsqueeze(sines, two)
            scaled = Mul(x, column) split = Reshape(scaled, heads)
            rows = Transpose<perm=[0,2,1,3]>(split)
            {join}
            sums = ReduceSum(present, two) sum = Reshape(sums, flat)
            mixed = Add(x, sum) scores = MatMul(mixed, head)
            {bias}
            logits = Add(scores, bias)
        }}""")
    stored = {"table": TABLE, "head": HEAD}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in stored.items())
    return read_model(model.SerializeToString())


def check(session, tokens, bias=0):
    rows = TABLE[tokens].astype(np.float64) * np.sin(np.arange(len(tokens)))[:, None]
    expected = (rows.sum(0) + TABLE[tokens[-1]]) @ HEAD + bias
    np.testing.assert_allclose(session.next_logits(tokens), expected, atol=1e-3)


@pytest.fixture
def reads(monkeypatch):
    """How many tokens each run has read, and the plan that ran."""
    found, run = [], LoadedNetwork.run

    def counted(self, inputs, *others):
        found.append((len(inputs["(new tokens)"]), self))
        return run(self, inputs, *others)

    monkeypatch.setattr(LoadedNetwork, "run", counted)
    return found


@pytest.mark.parametrize("join", JOINS)
def test_a_sequence_may_grow_and_be_taken_back(backend, join, reads):
    session = CachedSession(toy(JOINS[join]), DecoderNames(**NAMES), [backend])
    for tokens in (TOKENS[:3], TOKENS[:4], TOKENS[:4], [*TOKENS[:2], 7, 7], TOKENS, TOKENS[1:5]):
        check(session, tokens)
    assert [count for count, _ in reads] == [3, 1, 1, 2, 256, 256, 186, 4]


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_steps_use_one_plan_and_leave_the_cache_where_it_is(opencl, schedule, reads):
    options = {"GpuAcc": {"schedule": schedule}}
    session = CachedSession(toy(), DecoderNames(**NAMES), ["GpuAcc"], options)
    check(session, TOKENS[:2])
    [stage] = reads[0][1].stages

    def place():
        [cache] = (handle for name, handle in stage.inputs if "past" in name)
        assert cache.root in (handle.root for _, handle in stage.outputs)
        return cache.root

    [append] = (each for each in stage.workloads if each.descriptor.kind == "Append")
    assert [each.buffers["source"].handle for each in append.launches()] == [append.inputs[1]]
    first = place()
    for length in (3, 4, 100, 101):  # the long run needs larger arenas for all else
        check(session, TOKENS[:length])
        assert place() is first
    check(session, TOKENS[:300])
    assert place() is not first
    assert len({plan for _, plan in reads}) == 1


def test_the_product_with_the_vocabulary_sees_one_row(reads):
    check(CachedSession(toy(), DecoderNames(**NAMES), ["CpuRef"]), TOKENS[:9])
    layers = reads[0][1].plan.network.layers
    assert [x.outputs[0].shape for x in layers if x.descriptor.kind == "BatchMatMul"] == [(1, 50)]


RECURRENT = {
    "inputs": ", float[B,1] count",
    "outputs": ", float[B,1] bias",
    "bias": "added = ReduceSum(angles) bias = Add(count, added)",
}


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("memories", [{}, {"count": "bias"}], ids=["caches", "recurrent"])
def test_an_interrupted_run_leaves_it_usable(backend, memories, moment, monkeypatch):
    model = toy(**RECURRENT) if memories else toy()
    session = CachedSession(model, DecoderNames(**NAMES, memories=memories), [backend])
    run = armpy.Session.run

    def interrupted(self, inputs):
        if moment == "after":
            run(self, inputs)
        raise KeyboardInterrupt

    for lost in (TOKENS[:7], [TOKENS[0], 1, 2, 3], TOKENS[:200]):
        check(session, TOKENS[:5], sum(range(5)) if memories else 0)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(armpy.Session, "run", interrupted)
            session.next_logits(lost)
        check(session, TOKENS[:6], sum(range(6)) if memories else 0)


def test_other_inputs_last_until_they_are_replaced(backend):
    model = toy(inputs=", float[M,50] extra", bias="bias = ReduceMax<axes=[0]>(extra)")
    session = CachedSession(model, DecoderNames(**NAMES), [backend])
    with pytest.raises(armpy.InputError, match="'extra' is missing"):
        session.next_logits([1])
    with pytest.raises(armpy.InputError, match="no input 'ids'; it takes 'extra'"):
        session.set_inputs({"ids": [[1]]})
    for rows in (2, 2, 3):
        extra = RANDOM.normal(size=(rows, 50)).astype("f")
        bias = extra.max(0)
        session.set_inputs({"extra": extra})
        extra[:] = 0
        for length in (3, 4):
            check(session, TOKENS[:length], bias)


def test_a_merged_decoder_computes_its_cross_keys_once(backend, reads):
    branches = """
        bias = If(flag) <
            then_branch = a () => (float[B,M,50] kept) { kept = Identity(cross) },
            else_branch = b () => (float[B,M,50] made) { made = Neg(states) }>"""
    inputs = ", bool[1] flag, float[1,1,50] states, float[B,M,50] cross"
    model = toy(inputs=inputs, outputs=", float[B,M,50] bias", bias=branches)
    names = DecoderNames(**NAMES, memories={"cross": "bias"}, cache_flag="flag")
    session = CachedSession(model, names, [backend])
    for states in RANDOM.normal(size=(3, 1, 1, 50)):
        session.set_inputs({"states": states})
        for length in (20, 22, 21):
            check(session, TOKENS[:length], -states[0, 0])
    assert [count for count, _ in reads] == [20, 1, 1, 1] * 3


def test_a_cache_that_drops_rows_is_refused():
    join = """
        joined = Concat<axis=2>(past, rows) start = Constant<value_ints=[-2]>()
        end = Constant<value_ints=[9999]>() present = Slice(joined, start, end, two)"""
    session = CachedSession(toy(join), DecoderNames(**NAMES), ["CpuRef"])
    with pytest.raises(armpy.UnsupportedError, match="'past' does not gain a row for each token"):
        session.next_logits(TOKENS[:3])


def test_a_cache_that_cannot_grow_keeps_its_rows(monkeypatch, reads):
    session = CachedSession(toy(), DecoderNames(**NAMES), ["CpuRef"])
    check(session, TOKENS[:5])
    with monkeypatch.context() as patch, pytest.raises(armpy.DeviceError, match="memory"):
        patch.setattr(cached_session, "_LEAST_SPARE_ROWS", 1 << 55)
        session.next_logits(TOKENS[:200])
    check(session, TOKENS[:7])
    assert [count for count, _ in reads] == [5, 2]


def test_a_cache_that_has_grown_leaves_no_copy_on_the_host(opencl, monkeypatch):
    copies, assign = [], States.assign

    def noted(self, name, value):
        copies.append(weakref.ref(value))
        assign(self, name, value)

    monkeypatch.setattr(States, "assign", noted)
    session = CachedSession(toy(), DecoderNames(**NAMES), [opencl])
    for length in (3, 200):
        check(session, TOKENS[:length])
    assert [each() for each in copies] == [None, None]
