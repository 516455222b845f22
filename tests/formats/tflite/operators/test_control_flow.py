"""Subgraphs and resource variables, against LiteRT."""

import numpy as np
import pytest

import armpy
from support.tflite_builder import Interpreter, ModelBuilder, assert_matches_litert, options, schema

X = np.float32([1, -2, 3])


def subgraph(main):
    """A builder for the next subgraph of `main`."""
    inner = ModelBuilder()
    inner.model = main.model
    main.model.subgraphs.append(inner.graph)
    return inner


def one_step(model, kind, table=None, *first):
    x, model.graph.outputs = model.input(X), [model.tensor([3])]
    model.operator(kind, [*first, x], model.graph.outputs, table)
    return model


@pytest.mark.parametrize("condition", [False, True])
def test_if(condition):
    model = ModelBuilder()
    one_step(subgraph(model), "NEG"), one_step(subgraph(model), "ABS")
    table = options("If", then_subgraph_index=1, else_subgraph_index=2)
    assert_matches_litert(one_step(model, "IF", table, model.input(np.array([condition]))))


def composite(index):
    model = one_step(ModelBuilder(), "STABLEHLO_COMPOSITE")
    one_step(subgraph(model), "ABS")
    [operator] = model.graph.operators
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = options("StableHLOComposite", name="size", composite_attributes=[0])
    operator.builtinOptions2.decompositionSubgraphIndex = index
    return model


def test_a_composite_runs_its_decomposition():
    assert_matches_litert(composite(1))


@pytest.mark.parametrize(("index", "message"), [(0, "calls itself"), (2, "subgraph 2")])
def test_a_bad_call_is_refused(index, message):
    with pytest.raises(armpy.ArmpyError, match=message):
        armpy.load(composite(index).finish(), backends=["CpuRef"])


def test_a_resource_variable_lasts_between_runs(backend):
    model = ModelBuilder()
    start = subgraph(model)
    model.operator("CALL_ONCE", [], [], options("CallOnce", init_subgraph_index=1))
    for part in start, model:
        handle = part.tensor(dtype="resource")
        part.operator("VAR_HANDLE", [], [handle], options("VarHandle", shared_name="total"))
    start.operator("ASSIGN_VARIABLE", [handle, start.constant(np.float32([5, 6, 7]))], [])
    before, after = model.tensor([3]), model.tensor([3], name="y")
    model.operator("READ_VARIABLE", [handle], [before])
    model.operator("ADD", [before, model.input(X)], [after])
    model.operator("ASSIGN_VARIABLE", [handle, after], [])
    content = model.finish(after)
    session = armpy.load(content, backends=[backend])
    for _ in range(2):
        peer = Interpreter(model_content=content)
        peer.allocate_tensors()
        for _ in range(3):
            peer.set_tensor(model.graph.inputs[0], X)
            peer.invoke()
            np.testing.assert_array_equal(session.run(X)["y"], peer.get_tensor(after))
        session.reset_state()


def doubling_below(limit):
    """A loop that doubles its second value while the first, which counts up, is below `limit`."""
    model = ModelBuilder()
    test, body = subgraph(model), subgraph(model)
    for part in test, body:
        counter, x = part.input(np.int32([0])), part.input(X)
    test.graph.outputs = [test.tensor([1], "bool")]
    test.operator("LESS", [counter, test.constant(np.int32([limit]))], test.graph.outputs)
    for part in body, model:
        part.graph.outputs = [part.tensor([1], "int32"), part.tensor([3], name="y")]
    body.operator("ADD", [counter, body.constant(np.int32([1]))], body.graph.outputs[:1])
    body.operator("ADD", [x, x], body.graph.outputs[1:])
    return model, options("While", cond_subgraph_index=1, body_subgraph_index=2)


def test_while_with_a_constant_counter():
    model, table = doubling_below(3)
    inputs = [model.constant(np.int32([0])), model.input(X)]
    model.operator("WHILE", inputs, model.graph.outputs, table)
    assert_matches_litert(model)


def test_while_follows_its_condition_in_every_run():
    model, table = doubling_below(3)
    inputs = [model.input(np.int32([0]), name="start"), model.input(X, name="x")]
    model.operator("WHILE", inputs, model.graph.outputs, table)
    session = armpy.load(model.finish(), backends=["CpuRef"])
    for start, factor in (0, 8), (2, 2), (7, 1), (0, 8):
        result = session.run({"start": np.int32([start]), "x": X})
        np.testing.assert_array_equal(result["y"], factor * X)


def test_if_follows_its_condition_in_every_run():
    model = ModelBuilder()
    one_step(subgraph(model), "NEG"), one_step(subgraph(model), "ABS")
    level, high = model.input(np.float32([0]), name="level"), model.tensor([1], "bool")
    model.operator("GREATER", [level, model.constant(np.float32([0.5]))], [high])
    one_step(model, "IF", options("If", then_subgraph_index=1, else_subgraph_index=2), high)
    session = armpy.load(model.finish(), backends=["CpuRef"])
    for level, expected in (1, -X), (0, abs(X)), (1, -X):
        [result] = session.run(model.feeds | {"level": np.float32([level])}).values()
        np.testing.assert_array_equal(result, expected)


def test_a_condition_that_a_variable_decides_is_refused():
    model, table = doubling_below(3)
    start = subgraph(model)
    model.operator("CALL_ONCE", [], [], options("CallOnce", init_subgraph_index=3))
    handles = [part.tensor(dtype="resource") for part in (start, model)]
    for part, handle in zip((start, model), handles, strict=True):
        part.operator("VAR_HANDLE", [], [handle], options("VarHandle", shared_name="count"))
    start.operator("ASSIGN_VARIABLE", [handles[0], start.constant(np.int32([0]))], [])
    count = model.tensor([1], "int32")
    model.operator("READ_VARIABLE", [handles[1]], [count])
    model.operator("WHILE", [count, model.input(X)], model.graph.outputs, table)
    model.operator("ASSIGN_VARIABLE", [handles[1], model.graph.outputs[0]], [])
    with pytest.raises(armpy.UnsupportedError, match="WHILE"):
        armpy.load(model.finish(), backends=["CpuRef"]).run(X)
