"""Trains the example CNN in NumPy, and writes digits.onnx, digit.png and digits.txt beside itself.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository): 1797 pictures of 8x8 pixels. It needs scikit-learn.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper
from PIL import Image
from sklearn.datasets import load_digits

FOLDER = Path(__file__).parent
NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SHAPES = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "dense": (10, 32 * 4 * 4)}
HELD_OUT, EPOCHS, BATCH, RATE, MOMENTUM = 360, 15, 32, 0.03, 0.9

Weights = dict[str, np.ndarray]


def windows(x: np.ndarray) -> np.ndarray:
    """The 3x3 neighbourhood of every pixel."""
    return sliding_window_view(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), (3, 3), (2, 3))


def convolve(x: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return np.einsum("nchwij,ocij->nohw", windows(x), kernel, optimize=True)


def forward(weights: Weights, images: np.ndarray) -> list[np.ndarray]:
    """Every layer's result; the last is the probabilities."""
    first = np.maximum(convolve(images, weights["conv1"]) + weights["conv1_bias"][:, None, None], 0)
    second = np.maximum(convolve(first, weights["conv2"]) + weights["conv2_bias"][:, None, None], 0)
    pooled = second.reshape(-1, 32, 4, 2, 4, 2).max((3, 5))
    logits = pooled.reshape(len(images), -1) @ weights["dense"].T + weights["dense_bias"]
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return [first, second, pooled, odds / odds.sum(1, keepdims=True)]


def gradients(weights: Weights, images: np.ndarray, digits: np.ndarray) -> Weights:
    """The slopes of the mean cross-entropy."""
    first, second, pooled, probabilities = forward(weights, images)
    slope = (probabilities - np.eye(10)[digits]) / len(images)
    found = {"dense": slope.T @ pooled.reshape(len(images), -1), "dense_bias": slope.sum(0)}
    slope = (slope @ weights["dense"]).reshape(pooled.shape)
    slope = slope.repeat(2, 2).repeat(2, 3) * (second == pooled.repeat(2, 2).repeat(2, 3))
    for name, source, result in (("conv2", first, second), ("conv1", images, first)):
        slope = slope * (result > 0)
        found[name] = np.einsum("nchwij,nohw->ocij", windows(source), slope, optimize=True)
        found[f"{name}_bias"] = slope.sum((0, 2, 3))
        slope = convolve(slope, weights[name].swapaxes(0, 1)[..., ::-1, ::-1])
    return found


def train(images: np.ndarray, digits: np.ndarray, random: np.random.Generator) -> Weights:
    weights = {}
    for name, shape in SHAPES.items():
        weights[name] = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        weights[f"{name}_bias"] = np.zeros(shape[0])
    velocity = {name: np.zeros_like(values) for name, values in weights.items()}
    for epoch in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(images)), len(images) // BATCH):
            for name, slope in gradients(weights, images[batch], digits[batch]).items():
                velocity[name] = MOMENTUM * velocity[name] + slope
                weights[name] -= RATE * (1 - epoch / EPOCHS) * velocity[name]
    return weights


def to_onnx(weights: Weights) -> onnx.ModelProto:
    nodes = [
        helper.make_node("Conv", ["image", "conv1", "conv1_bias"], ["sums1"], pads=[1] * 4),
        helper.make_node("Relu", ["sums1"], ["first"]),
        helper.make_node("Conv", ["first", "conv2", "conv2_bias"], ["sums2"], pads=[1] * 4),
        helper.make_node("Relu", ["sums2"], ["second"]),
        helper.make_node("MaxPool", ["second"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        helper.make_node("Gemm", ["features", "dense", "dense_bias"], ["logits"], transB=1),
        helper.make_node("Softmax", ["logits"], ["probabilities"]),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(x.astype(np.float32), name) for name, x in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def main() -> None:
    data, random = load_digits(), np.random.default_rng(0)
    order = random.permutation(len(data.images))
    images, digits = data.images[order, None] / 16, data.target[order]
    weights = train(images[HELD_OUT:], digits[HELD_OUT:], random)
    guesses = forward(weights, images[:HELD_OUT])[-1].argmax(1)
    print(f"{np.sum(guesses == digits[:HELD_OUT])} of {HELD_OUT} held-out digits are right")

    onnx.save(to_onnx(weights), FOLDER / "digits.onnx")
    (FOLDER / "digits.txt").write_text("\n".join(NAMES) + "\n")
    seven = images[:HELD_OUT][digits[:HELD_OUT] == 7][0, 0]
    picture = Image.fromarray(np.rint(seven * 255).astype(np.uint8))
    picture.resize((128, 128), Image.Resampling.LANCZOS).save(FOLDER / "digit.png")


if __name__ == "__main__":
    main()
