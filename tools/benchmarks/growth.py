"""How loading grows with a model: `growth.py BACKEND [LAYERS ...]`.

Prints the processor time for each layer, which stays level if the growth is linear.
"""

import gc
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import helper

import armpy

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support import onnx_models, tflite_builder

X = np.array([[1, 2], [3, 4]], np.float32)
ORDER = np.array([1, 0], np.int32)
KINDS = ("Neg", "Gather", "Concat")  # a chain that fuses, one that does not, and one wide layer


def as_network(kind: str, count: int) -> armpy.Network:
    network = armpy.Network()
    x = network.add_input("t0", armpy.TensorInfo(X.shape))
    if kind == "Concat":
        x = x.apply(armpy.layers.ConcatDescriptor(0), *[x] * (count - 1))
    for _ in range(0 if kind == "Concat" else count):
        x = -x if kind == "Neg" else x.apply(armpy.layers.GatherDescriptor(), ORDER)
    network.add_output("y", x)
    return network


def as_onnx(kind: str, count: int) -> bytes:
    others = ["order"] if kind == "Gather" else []
    nodes = [helper.make_node(kind, [f"t{i}", *others], [f"t{i + 1}"]) for i in range(count)]
    if kind == "Concat":
        nodes = [helper.make_node(kind, ["t0"] * count, [f"t{count}"], axis=0)]
    inputs = [onnx_models.value_info("t0", X.shape)]
    graph = onnx_models.make_graph(nodes, inputs, [f"t{count}"], {"order": ORDER})
    return onnx_models.make_model(graph).SerializeToString()


def as_tflite(kind: str, count: int) -> bytes:
    builder = tflite_builder.ModelBuilder()
    x = builder.input(X)
    if kind == "Concat":
        y = builder.tensor((2 * count, 2))
        builder.operator("CONCATENATION", [x] * count, [y], tflite_builder.options("Concatenation"))
        return builder.finish(y)
    others = [builder.constant(ORDER)] if kind == "Gather" else []
    for _ in range(count):
        builder.operator(kind.upper(), [x, *others], [x := builder.tensor(X.shape)])
    return builder.finish(x)


def microseconds_per_layer(
    build: Callable[[str, int], armpy.Network | bytes], kind: str, count: int, backend: str
) -> float:
    """For an even count, either chain gives back its input."""
    model = build(kind, count)
    gc.collect()
    start = time.process_time()
    with armpy.load(model, backends=[backend]) as session:
        seconds = time.process_time() - start
        [y] = session.run(X).values()
    np.testing.assert_array_equal(y, np.tile(X, (count if kind == "Concat" else 1, 1)))
    return 1e6 * seconds / count


if __name__ == "__main__":
    backend, counts = sys.argv[1], [int(each) for each in sys.argv[2:]] or [1_000, 10_000]
    print("microseconds for each layer or input, of", *counts)
    for build in (as_network, as_onnx, as_tflite):
        for kind in KINDS:
            microseconds_per_layer(build, kind, 100, backend)  # imports and compiles
            times = [microseconds_per_layer(build, kind, count, backend) for count in counts]
            print(f"{build.__name__:10} {kind:6}", *(f"{each:7.0f}" for each in times), flush=True)
