"""A fresh process's time to its first result from a .armpy file, and from a bundle."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from classifiers import classifier_file
from speeds import Rows, minilm_file, summary
from starts import _ratios, _Starter

from armpy.formats.saved import convert


def saved_start(rounds: int) -> Rows:
    rounds = min(rounds, 5)
    models = {"ResNet-50": classifier_file("resnet50"), "all-MiniLM-L6-v2": minilm_file()}
    for name, model in models.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            starter, saved, bundle = _Starter(model, folder), folder / "m.armpy", folder / "bundle"
            convert(model, saved)
            yield from _ratios(f"{name} as .armpy", starter.warm_pairs(rounds, saved))
            command = [sys.executable, "-m", "armpy_cli", "bundle", model, bundle, "-b", "GpuAcc"]
            subprocess.run(list(map(str, command)), check=True, capture_output=True)
            times = [
                starter.start("armpy", bundle, caches=f"empty {turn}").seconds
                / starter.start("onnxruntime").seconds
                for turn in range(rounds)
            ]
        label = f"Start to the first result of {name} as a bundle, empty caches"
        yield f"{label}, over ONNX Runtime's", summary(times)
