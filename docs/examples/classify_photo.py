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

# Counted from the end, it does not matter whether either list starts with a background class.
for place, index in enumerate(np.argsort(scores[0])[::-1][:3], 1):
    print(f"{place}. {names[index - scores.size]}")
