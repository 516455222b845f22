"""Subgraphs and resource variables, against LiteRT."""

import numpy as np
import pytest

import armpy
from support.shared_models import assert_outputs_match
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


def assert_runs_match_litert(model, backend, *feeds):
    """One interpreter and one session take all the inputs in turn, so their variables last."""
    content = model.finish()
    session, peer = armpy.load(content, backends=[backend]), Interpreter(model_content=content)
    [index] = model.graph.inputs
    for x in feeds:
        peer.resize_tensor_input(index, x.shape)
        peer.allocate_tensors()
        peer.set_tensor(index, x)
        peer.invoke()
        expected = {
            each["name"]: peer.get_tensor(each["index"]) for each in peer.get_output_details()
        }
        assert_outputs_match(session.run(x), expected)


def handle_in(part):
    handle = part.tensor(dtype="resource")
    part.operator("VAR_HANDLE", [], [handle], options("VarHandle", shared_name="kept"))
    return handle


def computed(part, kind, *inputs, dtype="float32", table=None):
    result = part.tensor([-1], dtype)
    part.operator(kind, inputs, [result], table)
    return result


def with_variable(initial):
    model = ModelBuilder()
    start = subgraph(model)
    model.operator("CALL_ONCE", [], [], options("CallOnce", init_subgraph_index=1))
    start.operator("ASSIGN_VARIABLE", [handle_in(start), start.constant(initial)], [])
    return model


def test_a_variable_takes_the_shape_of_what_is_assigned(backend):
    model = with_variable(np.float32([7]))
    handle, x = handle_in(model), model.input(X, shape=[-1])
    before = computed(model, "READ_VARIABLE", handle)
    after = computed(model, "CONCATENATION", before, x, table=options("Concatenation"))
    model.operator("ASSIGN_VARIABLE", [handle, after], [])
    model.graph.outputs = [after]
    session = armpy.load(model.finish(), backends=[backend])
    for _ in range(2):
        assert [session.run(x)[f"t{after}"].tolist() for x in (X, X[:1], X[1:])] == [
            [7, 1, -2, 3],
            [7, 1, -2, 3, 1],
            [7, 1, -2, 3, 1, -2, 3],
        ]
        session.reset_state()


@pytest.mark.parametrize("passes_handle", [False, True])
def test_a_loop_reads_and_assigns_a_variable(backend, passes_handle):
    """Each run adds x to the variable until that has passed 10 x, and doubles x meanwhile."""
    one = np.float32([1])
    model = with_variable(one)
    test, body, handles = subgraph(model), subgraph(model), {}
    for part in test, body:
        part.input(one), part.input(one)
        handles[part] = part.tensor(dtype="resource") if passes_handle else handle_in(part)
        part.graph.inputs += [handles[part]] * passes_handle
    total = computed(test, "READ_VARIABLE", handles[test])
    test.graph.outputs = [computed(test, "LESS", total, test.graph.inputs[1], dtype="bool")]
    y, *same = body.graph.inputs
    total = computed(body, "ADD", computed(body, "READ_VARIABLE", handles[body]), y)
    body.operator("ASSIGN_VARIABLE", [handles[body], total], [])
    body.graph.outputs = [computed(body, "ADD", y, y), *same]
    x, handle = model.input(one), handle_in(model)
    inputs = [x, computed(model, "MUL", x, model.constant(one * 10)), *[handle] * passes_handle]
    results = [model.tensor([1]), model.tensor([1])]
    results += [model.tensor(dtype="resource")] * passes_handle
    table = options("While", cond_subgraph_index=2, body_subgraph_index=3)
    model.operator("WHILE", inputs, results, table)
    last = results[2] if passes_handle else handle
    model.graph.outputs = [results[0], computed(model, "READ_VARIABLE", last)]
    assert_runs_match_litert(model, backend, one, one, one * 3, one * 100)


def test_only_the_branch_that_is_taken_assigns():
    one = np.float32([1])
    model = with_variable(one)
    then = subgraph(model)
    one_step(subgraph(model), "NEG")
    handle, x = handle_in(then), then.input(one)
    then.graph.outputs = [computed(then, "READ_VARIABLE", handle)]
    then.operator("ASSIGN_VARIABLE", [handle, x], [])
    x = model.input(one)
    positive = computed(model, "GREATER", x, model.constant(0 * one), dtype="bool")
    table = options("If", then_subgraph_index=2, else_subgraph_index=3)
    model.graph.outputs = [computed(model, "IF", positive, x, table=table)]
    assert_runs_match_litert(model, "CpuRef", one * 2, one * -3, one * 4, one * 5)


def test_while_grows_a_value_until_its_sum_is_large():
    model = ModelBuilder()
    test, body = subgraph(model), subgraph(model)
    x, axis = test.input(X, shape=[-1]), test.constant(np.int32([0]))
    total = computed(test, "SUM", x, axis, table=options("Reducer", keep_dims=True))
    test.graph.outputs = [computed(test, "LESS", total, test.constant(X[2:] * 9), dtype="bool")]
    x = body.input(X, shape=[-1])
    body.graph.outputs = [computed(body, "CONCATENATION", x, x, table=options("Concatenation"))]
    table = options("While", cond_subgraph_index=1, body_subgraph_index=2)
    model.graph.outputs = [computed(model, "WHILE", model.input(X, shape=[-1]), table=table)]
    assert_runs_match_litert(model, "CpuRef", X, X * 100, X[:1] * 5)
