"""The benchmark's ImageNet classifiers, written as ONNX files with BatchNorm unfused.

`python tools/benchmarks/classifiers.py` builds them all and prints their paths.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import platformdirs
from onnx import helper, numpy_helper

from armpy.tensor import Array


class _Graph:
    """An ONNX graph in the making, whose weights go by their PyTorch names."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        self._nodes: list[onnx.NodeProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def normalized_convolution(
        self, x: str, convolution: str, norm: str, stride: int = 1, groups: int = 1
    ) -> str:
        window = self.weights[f"{convolution}.weight"].shape[-1]
        geometry = _geometry(window, stride)
        x = self.node("Conv", x, f"{convolution}.weight", group=groups, **geometry)
        statistics = ("weight", "bias", "running_mean", "running_var")
        return self.node("BatchNormalization", x, *(f"{norm}.{each}" for each in statistics))

    def classifier(self, features: str) -> onnx.ModelProto:
        """Finish with global pooling and the layer `fc`."""
        pooled = self.node("Flatten", self.node("GlobalAveragePool", features))
        self.node("Gemm", pooled, "fc.weight", "fc.bias", transB=1)
        self._nodes[-1].output[0] = "logits"
        used = {name for node in self._nodes for name in node.input}
        graph = helper.make_graph(
            self._nodes,
            "classifier",
            [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, (1, 3, 224, 224))],
            [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, (1, 1000))],
            [
                numpy_helper.from_array(values.astype(np.float32), name)
                for name, values in self.weights.items()
                if name in used
            ],
        )
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def _geometry(window: int, stride: int) -> dict[str, Any]:
    return {"kernel_shape": [window] * 2, "strides": [stride] * 2, "pads": [window // 2] * 4}


def _residual_block(graph: _Graph, x: str, block: str, stride: int) -> str:
    """A basic block, or a bottleneck, which takes its stride in the second convolution."""
    depth, strided = (3, 2) if f"{block}.conv3.weight" in graph.weights else (2, 1)
    y = x
    for step in range(1, depth + 1):
        y = graph.normalized_convolution(
            y, f"{block}.conv{step}", f"{block}.bn{step}", stride if step == strided else 1
        )
        if step < depth:
            y = graph.node("Relu", y)
    if f"{block}.downsample.0.weight" in graph.weights:
        x = graph.normalized_convolution(
            x, f"{block}.downsample.0", f"{block}.downsample.1", stride
        )
    return graph.node("Relu", graph.node("Add", y, x))


def _resnet(repository: str) -> onnx.ModelProto:
    """A trained ResNet from timm, whose depth is read from the names of its weights."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    graph = _Graph(load_file(hf_hub_download(repository, "model.safetensors")))
    x = graph.node("Relu", graph.normalized_convolution("input", "conv1", "bn1", stride=2))
    x = graph.node("MaxPool", x, **_geometry(3, 2))
    for stage in range(1, 5):
        for index in itertools.count():
            block = f"layer{stage}.{index}"
            if f"{block}.conv1.weight" not in graph.weights:
                break
            x = _residual_block(graph, x, block, 2 if stage > 1 and index == 0 else 1)
    return graph.classifier(x)


#: Expansion, channels, blocks, and the first block's stride.
_MOBILENET_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def _mobilenet_v2() -> onnx.ModelProto:
    """Seeded weights, scaled so that activations stay near unit size through every layer."""
    random = np.random.default_rng(0)
    graph = _Graph({"zero": np.array(0), "six": np.array(6)})

    def layer(
        x: str, shape: tuple[int, int, int], stride: int = 1, groups: int = 1, linear: bool = False
    ) -> str:
        filters, depth, window = shape
        name = f"features.{len(graph.weights)}"
        deviation = math.sqrt((0.7 if linear else 2) / (depth * window**2))
        graph.weights |= {
            f"{name}.conv.weight": random.normal(0, deviation, (filters, depth, window, window)),
            f"{name}.bn.weight": random.uniform(0.8, 1.2, filters),
            f"{name}.bn.bias": random.normal(0, 0.1, filters),
            f"{name}.bn.running_mean": random.normal(0, 0.1, filters),
            f"{name}.bn.running_var": random.uniform(0.8, 1.2, filters),
        }
        x = graph.normalized_convolution(x, f"{name}.conv", f"{name}.bn", stride, groups)
        return x if linear else graph.node("Clip", x, "zero", "six")

    x, depth = layer("input", (32, 3, 3), stride=2), 32
    for expansion, channels, blocks, stride in _MOBILENET_STAGES:
        for index in range(blocks):
            wide = depth * expansion
            y = layer(x, (wide, depth, 1)) if expansion > 1 else x
            y = layer(y, (wide, 1, 3), 1 if index else stride, groups=wide)
            y = layer(y, (channels, wide, 1), linear=True)
            x, depth = graph.node("Add", x, y) if index else y, channels
    x = layer(x, (1280, depth, 1))
    graph.weights["fc.weight"] = random.normal(0, 1280**-0.5, (1000, 1280))
    graph.weights["fc.bias"] = random.normal(0, 0.1, 1000)
    return graph.classifier(x)


CLASSIFIERS: dict[str, Callable[[], onnx.ModelProto]] = {
    "resnet18": functools.partial(_resnet, "timm/resnet18.a1_in1k"),
    "resnet50": functools.partial(_resnet, "timm/resnet50.a1_in1k"),
    "mobilenet_v2": _mobilenet_v2,
}


def classifier_file(name: str) -> Path:
    """The classifier's file in the user's cache folder, built on first use."""
    path = platformdirs.user_cache_path("armpy") / "benchmarks" / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".partial")
        unfinished.write_bytes(CLASSIFIERS[name]().SerializeToString())
        unfinished.replace(path)
    return path


if __name__ == "__main__":
    for each in CLASSIFIERS:
        print(classifier_file(each))
