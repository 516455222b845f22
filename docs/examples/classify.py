"""Classifies the example picture from Python, and shows where each layer ran."""

from pathlib import Path

import numpy as np
from PIL import Image

import armpy

folder = Path(__file__).parent
picture = Image.open(folder / "digit.png").resize((8, 8))
image = np.asarray(picture, np.float32).reshape(1, 1, 8, 8) / 255

with armpy.load(folder / "digits.onnx") as session:
    probabilities = session.run({"image": image})["probabilities"][0]
    for layer in session.placement:
        print(f"{layer.kind} runs on {layer.backend}")
print(f"The digit is {probabilities.argmax()}, with probability {probabilities.max():.3f}")
