"""Loads and runs damaged models under caps on time and memory, and prints each that misbehaves.

Run it in `tests` as `python -m support.mutation FIRST_SEED COUNT`. A seed always gives one file.
"""

import hashlib
import math
import random
import re
import resource
import runpy
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np
import pytest

import armpy
from armpy.analysis.sample_inputs import sample_inputs
from armpy.backend.registry import get_backend
from armpy.formats import read_model
from armpy.formats.saved import convert
from support.onnx_models import Stored, node_model

CPU_SECONDS, MEMORY_BYTES, LARGEST_RUN = 5, 1 << 30, 1 << 16
NUMBERS = [0, 1, 2, 3, -1, -2, 7, 100, 2**31 - 1, -(2**31)]


def onnx_originals():
    x, image, scale = (2, 3, 4), (1, 2, 5, 5), Stored([0.5, 2, 1])
    window = {"kernel_shape": [2, 2], "strides": [1, 2], "pads": [1, 0, 1, 0]}
    models = [
        node_model("Conv", 17, image, Stored(np.ones((2, 1, 2, 2))), group=2, **window),
        node_model("ConvTranspose", 17, image, (2, 1, 2, 2), **window),
        node_model("MaxPool", 17, image, dilations=[1, 2], outputs=2, **window),
        node_model("AveragePool", 17, image, ceil_mode=1, **window),
        node_model("Gemm", 17, (3, 2), (3, 3), scale, transA=1),
        node_model("Slice", 17, x, [1], [3], [2], [1]),
        node_model("Pad", 17, x, [0, 1, 0, 0, 1, 2], mode="reflect"),
        node_model("Reshape", 17, x, [0, -1]),
        node_model("Resize", 17, image, None, Stored([1, 1, 2, 2]), mode="linear"),
        node_model("Split", 17, x, [1, 2], axis=1, outputs=2),
        node_model("Gather", 17, x, [0, 2], axis=1),
        node_model("Tile", 17, x, [1, 2, 1]),
        node_model("TopK", 17, x, [2], axis=1, outputs=2),
        node_model("ReduceSum", 17, x, [1], keepdims=0),
        node_model("Transpose", 17, x, perm=[2, 0, 1]),
        node_model("BatchNormalization", 15, x, scale, scale, scale, scale),
        node_model("QuantizeLinear", 17, x, scale, Stored([0, 1, 2], np.int8), axis=1),
        node_model("GRU", 17, x, (1, 3, 4), (1, 3, 1), hidden_size=1),
        node_model("NonZero", 17, x),
        node_model("Unique", 17, x, axis=1, outputs=4),
        node_model("Einsum", 17, x, x, equation="abc,adc->bd"),
    ]
    return [model.SerializeToString() for model, _ in models]


def tflite_originals():
    """One model of each operator, from the lists of cases in the operators' tests."""
    folder = Path(__file__).parents[1] / "formats/tflite/operators"
    modules = [runpy.run_path(path) for path in sorted(folder.glob("test_*.py"))]
    cases = [x for each in modules for x in (*each.get("CASES", ()), *each.get("QUANTISED", ()))]
    cases = [x if hasattr(x, "id") else pytest.param(x, id=str(n)) for n, x in enumerate(cases)]
    return list({x.id: x.values[0].finish() for x in cases}.values())


def saved(content):
    with tempfile.TemporaryDirectory() as folder:
        convert(content, path := Path(folder, "model"))
        return path.read_bytes()


def mutated(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, kind = rng.randrange(len(data)), rng.random()
        if kind < 0.5:
            data[at] = rng.choice([0, 1, 2, 3, 127, 255, rng.randrange(256)])
        elif kind < 0.7:
            data[at] ^= 1 << rng.randrange(8)
        elif kind < 0.95:
            data[at & ~3 : (at & ~3) + 4] = rng.choice(NUMBERS).to_bytes(4, "little", signed=True)
        else:
            del data[at + 1 : rng.choice([at + 2, None])]
    return bytes(data)


def mutated_manifest(content, rng):
    """The checksum is made to match, or it would stop every file."""
    start = int.from_bytes(content[-40:-32], "little")
    text = content[start:-40]
    found = rng.choice(list(re.finditer(rb"-?[\d.]+(?=[],}])|null|true|false|\[[\d,]*]", text)))
    value = str(rng.choice([*NUMBERS, 0.5, "null", "[]", "[0]", '"nan"'])).encode()
    body = content[:start] + text[: found.start()] + value + text[found.end() :] + content[-40:-32]
    return body + hashlib.sha256(body).digest()


def runs(content):
    try:
        model = read_model(content)
        shapes = {
            name: [size if isinstance(size, int) else 2 for size in spec.shape or ()]
            for name, spec in model.inputs.items()
        }
        with armpy.Session(model, [get_backend("CpuRef")]) as session:
            if sum(map(math.prod, shapes.values())) > LARGEST_RUN:
                return False
            session.run(sample_inputs(model, None, shapes))
    except armpy.ArmpyError:
        return False
    return True


def give_up(*_):
    raise KeyboardInterrupt("over the time cap")  # which no handler of Exception hides


def main(first, count):
    onnx, tflite = onnx_originals(), tflite_originals()
    archives = [saved(each) for each in (*onnx, *tflite[::4])]
    formats = [(onnx, mutated), (tflite, mutated), (archives, mutated_manifest)]
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, give_up)
    ran = failed = 0
    for seed in range(first, first + count):
        rng, (originals, mutate) = random.Random(seed), formats[seed % len(formats)]
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            ran += runs(mutate(rng.choice(originals), rng))
        except (Exception, KeyboardInterrupt) as error:
            frames = [x for x in traceback.extract_tb(error.__traceback__) if "armpy" in x.filename]
            places = [f"{Path(x.filename).name}:{x.lineno}" for x in frames[-3:]]
            print(seed, *places, f"{error!r:.120}", flush=True)
            failed += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{count} files: {ran} ran and {failed} misbehaved")
    return 1 if failed or not ran else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
