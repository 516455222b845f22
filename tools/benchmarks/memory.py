"""Whether memory stays flat in a long-lived process: `memory.py BACKEND`. Linux only.

Prints the resident megabytes after each fifth of many runs, loads and input shapes of MobileNetV2.
"""

import gc
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from classifiers import classifier_file

import armpy


def resident_megabytes() -> int:
    gc.collect()
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) >> 10


def watch(what: str, count: int, step: Callable[[int], object]) -> None:
    readings = []
    for fifth in np.array_split(np.arange(count), 5):
        for number in fifth.tolist():
            step(number)
        readings.append(resident_megabytes())
    print(f"{count:6} {what:7}", *readings, flush=True)


def with_free_image_size(path: Path) -> bytes:
    model = onnx.load(path)
    for size in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        size.dim_param = "size"
    return model.SerializeToString()


def image(number: int = 0) -> np.ndarray:
    """Of another size for each number below 200, in no order."""
    rows, columns = divmod(number * 37 % 200, 20)
    return np.ones((1, 3, 32 + 7 * rows, 32 + 3 * columns), np.float32)


def main(backend: str) -> None:
    model = with_free_image_size(classifier_file("mobilenet_v2"))

    def load_and_close(_: int) -> None:
        with armpy.load(model, [backend]) as session:
            session.run(image())

    watch("loads", 200, load_and_close)
    with armpy.load(model, [backend]) as session:
        watch("runs", 20_000, lambda _: session.run(image()))
        watch("shapes", 200, lambda number: session.run(image(number)))


if __name__ == "__main__":
    main(sys.argv[1])
