"""Exports a vision transformer and wav2vec2 to ONNX, with fixed input shapes, for the benchmarks.

    python tools/benchmarks/export_transformers.py FOLDER

It needs torch, transformers and onnxscript, and downloads the weights from Hugging Face.
"""

import argparse
from pathlib import Path

import torch
import transformers

# By file name: the class, the repository, the input's name and shape, and the output's name.
MODELS = {
    "dinov2-small": (
        "Dinov2Model",
        "facebook/dinov2-small",
        "pixel_values",
        (1, 3, 224, 224),
        "last_hidden_state",
    ),
    "wav2vec2-base": (
        "Wav2Vec2ForCTC",
        "facebook/wav2vec2-base-960h",
        "input_values",
        (1, 2 * 16_000),  # two seconds of sound
        "logits",
    ),
}


class FirstOutput(torch.nn.Module):
    """A transformers model that returns one tensor in place of its record of outputs."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.model(values)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for stem, (kind, repository, input_name, shape, output_name) in MODELS.items():
        model = getattr(transformers, kind).from_pretrained(repository)
        torch.onnx.export(
            FirstOutput(model).eval(),
            (torch.zeros(shape),),
            folder / f"{stem}.onnx",
            input_names=[input_name],
            output_names=[output_name],
            external_data=False,
        )


if __name__ == "__main__":
    main()
