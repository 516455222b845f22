"""A fresh process's time to its first result, and its peak of memory: `starts.py [MODEL...]`."""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from classifiers import classifier_file
from compare import cores
from onnx import helper, numpy_helper
from speeds import Rows, minilm_file, summary

from armpy.formats import read_model
from armpy.formats.saved import convert

#: BERT-base's sizes. With its vocabulary and twelve blocks, it has 435 MB of weights.
_WORDS, _WIDTH, _HEADS, _BLOCKS = 30522, 768, 12, 12
_TOKENS = 128


class _Start(NamedTuple):
    seconds: float
    kilobytes: int


class _Starter:
    """Starts processes on one model. They keep their bytecode and their caches in `folder`."""

    def __init__(self, model: Path, folder: Path) -> None:
        self._model, self._folder = model, folder
        self._inputs = {}
        for name, spec in read_model(model).inputs.items():
            sizes = enumerate(spec.shape or ())
            shape = [n if isinstance(n, int) else _TOKENS if axis else 1 for axis, n in sizes]
            self._inputs[name] = shape, spec.dtype.value

    def start(self, runtime: str, model: Path | None = None, caches: str = "caches") -> _Start:
        environment = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(self._folder / "bytecode"),
            "ARMPY_CACHE_DIR": str(self._folder / caches / "armpy"),
            "POCL_CACHE_DIR": str(self._folder / caches / "pocl"),
        }
        script = Path(__file__).with_name("first_result.py")
        arguments = [script, runtime, model or self._model, cores(), json.dumps(self._inputs)]
        start = time.time()
        output = subprocess.check_output([sys.executable, *map(str, arguments)], env=environment)
        end, kilobytes = output.split()
        return _Start(float(end) - start, int(kilobytes))

    def warm_pairs(self, rounds: int, saved: Path | None = None) -> list[tuple[_Start, _Start]]:
        """armpy's start and ONNX Runtime's in turns, after a pair that fills the caches."""
        pairs = [(self.start("armpy", saved), self.start("onnxruntime")) for _ in range(rounds + 1)]
        return pairs[1:]


def _ratios(name: str, pairs: list[tuple[_Start, _Start]]) -> Rows:
    times = [ours.seconds / theirs.seconds for ours, theirs in pairs]
    yield f"Start to the first result of {name}, warm, over ONNX Runtime's", summary(times)
    peaks = [ours.kilobytes / theirs.kilobytes for ours, theirs in pairs]
    yield f"Peak memory on {name}, warm, over ONNX Runtime's", summary(peaks)


def start(rounds: int) -> Rows:
    rounds = min(rounds, 5)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        resnet = _Starter(classifier_file("resnet50"), folder)
        pairs = resnet.warm_pairs(rounds)
        cold = resnet.start("armpy", caches="empty")
        yield "Start to ResNet-50's first result, empty caches, s", summary([cold.seconds])
        warm = [ours.seconds for ours, _ in pairs]
        yield "Start to ResNet-50's first result, warm caches, s", summary(warm)
        yield from _ratios("ResNet-50", pairs)
        yield from _ratios("all-MiniLM-L6-v2", _Starter(minilm_file(), folder).warm_pairs(rounds))
        onnx.save(_encoder(words=64, width=24, blocks=1), tiny := folder / "tiny.onnx")
        yield from _ratios("a tiny encoder", _Starter(tiny, folder).warm_pairs(rounds))
        for form, path, saved in _large_files(folder):
            pairs = _Starter(path, folder).warm_pairs(min(rounds, 2), saved)
            yield from _ratios(f"a 435 MB encoder {form}", pairs)


def _large_files(folder: Path) -> Iterator[tuple[str, Path, Path | None]]:
    """Each form's name, its ONNX file, and the file that armpy loads in place of that one."""
    model, inline, external = _encoder(), folder / "inline.onnx", folder / "external.onnx"
    onnx.save(model, inline)
    onnx.save(model, external, save_as_external_data=True, location="external.data")
    del model
    convert(external, saved := folder / "encoder.armpy")
    yield "in one .onnx file", inline, None
    yield "with external data", external, None
    yield "as .armpy", external, saved


def _encoder(words: int = _WORDS, width: int = _WIDTH, blocks: int = _BLOCKS) -> onnx.ModelProto:
    """A BERT with seeded float32 weights, which need all their bits."""
    random, numbers = np.random.default_rng(0), itertools.count()
    nodes, stored = [], []

    def constant(values: np.ndarray) -> str:
        stored.append(numpy_helper.from_array(values, f"constant_{next(numbers)}"))
        return stored[-1].name

    def weights(*shape: int) -> str:
        return constant(random.standard_normal(shape, np.float32) / 32)

    def node(operator: str, *inputs: str, **attributes: list[int]) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"value_{next(numbers)}"]))
        nodes[-1].attribute.extend(itertools.starmap(helper.make_attribute, attributes.items()))
        return nodes[-1].output[0]

    def dense(x: str, depth: int, units: int) -> str:
        return node("Add", node("MatMul", x, weights(depth, units)), weights(units))

    def reshaped(x: str, *sizes: int) -> str:
        return node("Reshape", x, constant(np.array([0, 0, *sizes], np.int64)))

    def heads(x: str, *order: int) -> str:
        return node("Transpose", reshaped(dense(x, width, width), _HEADS, -1), perm=list(order))

    def normalized_sum(x: str, y: str) -> str:
        return node("LayerNormalization", node("Add", x, y), weights(width), weights(width))

    x = node("Gather", weights(words, width), "tokens")
    for _ in range(blocks):
        scores = node("Softmax", node("MatMul", heads(x, 0, 2, 1, 3), heads(x, 0, 2, 3, 1)))
        mixed = node("Transpose", node("MatMul", scores, heads(x, 0, 2, 1, 3)), perm=[0, 2, 1, 3])
        x = normalized_sum(x, dense(reshaped(mixed, width), width, width))
        x = normalized_sum(x, dense(node("Gelu", dense(x, width, 4 * width)), 4 * width, width))
    given = helper.make_tensor_value_info("tokens", onnx.TensorProto.INT64, (1, _TOKENS))
    result = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, (1, _TOKENS, width))
    graph = helper.make_graph(nodes, "encoder", [given], [result], stored)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as kept:
        own = (_ratios(x, _Starter(Path(x), Path(kept)).warm_pairs(3)) for x in sys.argv[1:])
        for label, row in itertools.chain.from_iterable(own) if sys.argv[1:] else start(3):
            print(f"{label}: {row['value']:.2f}", flush=True)
