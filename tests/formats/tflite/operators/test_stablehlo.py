"""The StableHLO operators that LiteRT runs, against LiteRT."""

import numpy as np
import pytest

import armpy
from support.request_series import plans_of
from support.tflite_builder import (
    ModelBuilder,
    assert_matches_litert,
    options,
    run_litert,
    single_operator,
)
from support.tflite_cases import FLAGS, WHOLE, X, case, fixed, real, whole

GRID = real(6, 5, 4)


def subgraph(model):
    inner = ModelBuilder()
    inner.model = model.model
    model.model.subgraphs.append(inner.graph)
    return inner


def with_body(model, *kinds):
    """Add subgraph 1, which combines two scalars by these operators."""
    dtype = next(iter(model.feeds.values())).dtype
    body = subgraph(model)
    old, result = (body.input(np.zeros((), dtype)) for _ in range(2))
    for kind in kinds:
        inputs, result = [old, result], body.tensor((), dtype)
        body.operator(kind, inputs, [result])
    body.graph.outputs = [result]
    return model


def pad(x, low, high, interior):
    edges = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}
    return case("STABLEHLO_PAD", x, x.ravel()[:1] + 50, options=options("StablehloPad", **edges))


def gather(x, indices, rank, offset, collapsed, indexed, vector_axis, sizes):
    table = options(
        "StablehloGather",
        offset_dims=offset,
        collapsed_slice_dims=collapsed,
        start_index_map=indexed,
        index_vector_dim=vector_axis,
        slice_sizes=sizes,
    )
    model = single_operator("STABLEHLO_GATHER", x, indices, options=table)
    output = model.graph.tensors[-1]
    output.shape = output.shapeSignature = [1] * rank  # LiteRT reads the rank from the file
    return model


def scatter(x, indices, updates, window, inserted, indexed, vector_axis, *body):
    table = options(
        "StablehloScatter",
        update_window_dims=window,
        inserted_window_dims=inserted,
        scatter_dims_to_operand_dims=indexed,
        index_vector_dim=vector_axis,
        update_computation_subgraph_index=1,
    )
    return with_body(
        single_operator("STABLEHLO_SCATTER", x, indices, updates, options=table), *body
    )


def windows(x, start, body, sizes, **geometry):
    table = options(
        "StablehloReduceWindow", window_dimensions=sizes, body_subgraph_index=1, **geometry
    )
    start = np.array([start], x.dtype)
    return with_body(single_operator("STABLEHLO_REDUCE_WINDOW", x, start, options=table), body)


def plain_windows(x, start, function):
    geometry = (fixed(np.int64(each)) for each in ([1, 2, 2], [1, 1, 2], [1, 2, 1]))
    table = options("ReduceWindow", reduce_function=function)
    return case("REDUCE_WINDOW", x, np.array([start], x.dtype), *geometry, options=table)


def random_bits(algorithm, words, shape, dtype):
    model = ModelBuilder()
    state = model.input(np.uint64([0x123456789ABCDEF0, 2**32 - 2, 77][:words]))
    model.graph.outputs = [model.tensor([words], "uint64"), model.tensor(shape, dtype)]
    table = options("StablehloRngBitGenerator", algorithm=algorithm)
    model.operator("STABLEHLO_RNG_BIT_GENERATOR", [state], model.graph.outputs, table)
    return model


ROWS = np.int32([[4], [0], [9], [4], [-1]])  # repeated, and outside at both ends
CORNERS = whole(3, 2, 2, low=-2, high=7, dtype=np.int64)
SPREAD = {
    "base_dilations": [2, 1, 1],
    "window_dilations": [1, 2, 1],
    "padding": [1, 2, 0, 1, -1, 0],
}
CASES = [
    *(
        case(kind, x, x[::-1].copy())
        for kind in (
            "STABLEHLO_ADD",
            "STABLEHLO_MULTIPLY",
            "STABLEHLO_MAXIMUM",
            "STABLEHLO_MINIMUM",
        )
        for x in (X, WHOLE)
    ),
    *(case("STABLEHLO_AND", x, x[::-1].copy()) for x in (FLAGS, WHOLE)),
    case("STABLEHLO_SHIFT_LEFT", WHOLE, abs(WHOLE[::-1])),
    pad(X, [1, 0, 2], [0, 0, 3], [0, 0, 0]),
    pad(WHOLE, [0, -1, -3], [1, 2, -1], [1, 0, 2]),
    case("DILATE", X, [2, 1, 3], np.float32([7])),
    gather(GRID, ROWS, 3, [1, 2], [0], [0], 1, [1, 5, 4]),
    gather(GRID, ROWS.T.copy(), 3, [0, 2], [1], [1], 0, [6, 1, 3]),
    gather(GRID, CORNERS, 4, [0, 2], [1], [2, 0], 1, [3, 1, 2]),
    *(
        scatter(GRID, ROWS, real(5, 5, 4), [1, 2], [0], [0], 1, *body)
        for body in ([], ["STABLEHLO_MULTIPLY"], ["STABLEHLO_MAXIMUM"], ["STABLEHLO_MINIMUM"])
    ),
    scatter(GRID, CORNERS, real(3, 3, 2, 2), [0, 2], [1], [2, 0], 1, "STABLEHLO_ADD"),
    scatter(WHOLE, ROWS - 1, whole(2, 5, 2), [0, 2], [2], [2], 1, "STABLEHLO_ADD"),
    windows(GRID, 1.5, "STABLEHLO_ADD", [3, 2, 1], window_strides=[2, 1, 2], **SPREAD),
    windows(GRID, -1, "MAXIMUM", [2, 2, 2]),
    windows(WHOLE, 0, "ADD", [1, 1, 4], padding=[0, 0, 0, 0, 3, 0]),
    windows(FLAGS, True, "STABLEHLO_AND", [1, 2, 1]),
    windows(FLAGS, False, "LOGICAL_OR", [2, 1, 2]),
    *(plain_windows(WHOLE, 2, function) for function in (1, 2, 3, 4)),
    plain_windows(FLAGS, True, 5),
    plain_windows(FLAGS, False, 6),
    random_bits(0, 2, [3, 5], "uint32"),
    random_bits(1, 3, [7], "int64"),
    random_bits(2, 2, [3, 3], "int32"),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")


@pytest.mark.slow
@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert_on_the_device(model, opencl):
    assert_matches_litert(model, opencl, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def test_indices_need_no_axis_for_their_vectors():
    model = gather(
        GRID, ROWS[:, 0].copy(), 3, [0, 2], [1], [1], 1, [6, 1, 3]
    )  # this crashes LiteRT
    [actual] = armpy.load(model.finish(), "CpuRef").run(model.feeds).values()
    np.testing.assert_array_equal(actual, GRID[:, [4, 0, 4, 4, 0], :3])


def test_one_plan_scatters_any_number_of_rows(backend):
    model = scatter(GRID, ROWS, real(5, 5, 4), [1, 2], [0], [0], 1, "STABLEHLO_ADD")
    for tensor in model.graph.tensors[:3]:
        tensor.shapeSignature[0] = -1
    session = armpy.load(content := model.finish(), backend)
    for rows, count in ((6, 5), (1, 3), (11, 1)):
        feeds = {"t0": real(rows, 5, 4), "t1": ROWS[:count], "t2": real(count, 5, 4, seed=1)}
        expected = run_litert(content, feeds, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
        np.testing.assert_allclose(session.run(feeds)["t3"], expected["t3"], 1e-6)
    assert len(plans_of(session)) == 1


def test_case_runs_the_chosen_branch_or_else_the_last():
    model, table = ModelBuilder(), options("StablehloCase", branch_subgraph_indices=[2, 3, 1])
    inputs = [model.input(np.int32([0]), name="selector"), model.input(X, name="x")]
    model.operator("STABLEHLO_CASE", inputs, [y := model.tensor(X.shape, name="y")], table)
    for kind in ("NEG", "ABS", "FLOOR"):
        branch = subgraph(model)
        branch.graph.outputs = [branch.tensor(X.shape)]
        branch.operator(kind, [branch.input(X)], branch.graph.outputs)
    session = armpy.load(model.finish(y), "CpuRef")
    for selector, expected in ((0, abs(X)), (1, np.floor(X)), (2, -X), (-1, -X), (3, -X)):
        np.testing.assert_array_equal(session.run({"selector": [selector], "x": X})["y"], expected)


def test_a_longer_way_to_combine_values_is_refused():
    model = scatter(GRID, ROWS, real(5, 5, 4), [1, 2], [0], [0], 1, "ADD", "MUL")
    with pytest.raises(armpy.UnsupportedError, match=r"STABLEHLO_SCATTER.*by ADD, MUL"):
        armpy.load(model.finish(), "CpuRef")


@pytest.mark.parametrize(
    "model",
    [
        pad(X, [0, 0], [0, 0], [0, 0]),
        pad(X, [0, 0, -3], [0, 0, -2], [0, 0, 0]),
        pad(X, [0, 0, 0], [0, 0, 0], [0, 0, 2**40]),
        gather(GRID, ROWS, 3, [1, 2], [0], [0], 1, [1, 6, 4]),
        gather(GRID, ROWS, 3, [1], [0], [0], 1, [1, 5, 4]),
        gather(GRID, ROWS, 3, [1, 2], [0], [0, 1], 1, [1, 5, 4]),
        scatter(GRID, ROWS, real(4, 5, 4), [1, 2], [0], [0], 1),
        windows(GRID, 0, "ADD", [0, 1, 1]),
        random_bits(2, 3, [4], "uint32"),
    ],
)
def test_options_that_do_not_fit_are_named(model):
    with pytest.raises(armpy.ModelError, match="STABLEHLO_"):
        armpy.load(model.finish(), "CpuRef")
