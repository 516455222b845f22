"""Prints a photo's likeliest classes: `python classify_photo.py MODEL PHOTO LABELS`.

It expects a quantised ImageNet classifier that takes bytes, NHWC, such as TFLite's MobileNets.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import armpy

model, photo, labels = sys.argv[1:]
names = Path(labels).read_text(encoding="utf-8-sig").rstrip().splitlines()

with armpy.load(model) as session:
    (spec,) = session.inputs.values()
    _, height, width, _ = spec.shape
    upright = ImageOps.exif_transpose(Image.open(photo)).convert("RGB")
    pixels = np.asarray(ImageOps.fit(upright, (width, height)))
    (scores,) = session.run(pixels[None]).values()

# ImageNet's models and lists come with and without a first class for the background.
if len(names) == scores.size + 1 == 1001 and names[0] == "background":
    del names[0]
if len(names) != scores.size:
    sys.exit(f"{labels} has {len(names)} names, but the model scores {scores.size} classes")
for place, index in enumerate(np.argsort(scores[0])[::-1][:3], 1):
    print(f"{place}. {names[index]}")
