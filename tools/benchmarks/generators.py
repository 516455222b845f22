"""The ways to drive a language model, and a fresh process's peak memory with each of them.

`generators.py session|onnxruntime|decoder|onnxruntime-genai FOLDER THREADS PROMPT STEPS` prints the
peak resident kilobytes, on Linux. A runtime is imported only when asked for, since imports count.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from peers import Arrays, Run

#: Gives so many greedy tokens after a prompt.
Generate = Callable[[list[int], int], Iterable[int]]


def repeated_tokens(count: int, seed: int = 0) -> list[int]:
    """Eight tokens over and over. A model carries on with them, so it never ends its answer."""
    phrase = np.random.default_rng(seed).integers(1000, 10000, 8).tolist()
    return [phrase[at % len(phrase)] for at in range(count)]


def request(tokens: list[int], caches: Arrays) -> Arrays:
    total = len(tokens) + next(iter(caches.values())).shape[2]
    mask = np.ones((1, total), np.int64)
    return {"input_ids": np.array([tokens], np.int64), "attention_mask": mask, **caches}


def empty_caches(folder: Path) -> Arrays:
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    empty = np.zeros((1, decoder["num_key_value_heads"], 0, decoder["head_size"]), np.float32)
    layers = range(decoder["num_hidden_layers"])
    return {f"past_key_values.{at}.{kind}": empty for at in layers for kind in ("key", "value")}


def next_caches(outputs: Arrays) -> Arrays:
    return {
        name.replace("present", "past_key_values"): array
        for name, array in outputs.items()
        if name != "logits"
    }


def steps(run: Run, tokens: list[int], caches: Arrays) -> Iterator[int]:
    """Reads the tokens one by one, and gives each step's cache to the next."""
    for token in tokens:
        caches = next_caches(run(request([token], caches)))
        yield token


def genai_generator(folder: Path, threads: int, capacity: int) -> Generate:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime_genai as genai

    genai.disable_telemetry_events()
    config = genai.Config(str(folder))
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    settings = genai.GeneratorParams(model)
    settings.set_search_options(do_sample=False, max_length=capacity)
    generator = genai.Generator(model, settings)
    latest: list[int] = []

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        # Like `Decoder`, it does not read the same prompt twice.
        kept = len(prompt) - 1 if prompt == latest else 0
        generator.rewind_to(kept)
        generator.append_tokens(np.array(prompt[kept:], np.int32))
        latest[:] = prompt
        for _ in range(count):
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return generate


def _session(runtime: str, model: Path, threads: int) -> Run:
    if runtime == "session":
        import armpy

        return armpy.load(model, backends=["GpuAcc"]).run
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _answer(runtime: str, folder: Path, threads: int, length: int, count: int) -> None:
    prompt = repeated_tokens(length)
    if runtime == "decoder":
        import armpy

        list(armpy.Decoder(folder, ["GpuAcc"]).generate(prompt, max_new_tokens=count))
    elif runtime == "onnxruntime-genai":
        list(genai_generator(folder, threads, length + count)(prompt, count))
    else:
        run = _session(runtime, folder / "model.onnx", threads)
        caches = next_caches(run(request(prompt, empty_caches(folder))))
        list(steps(run, repeated_tokens(count), caches))


if __name__ == "__main__":
    _answer(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
    print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
