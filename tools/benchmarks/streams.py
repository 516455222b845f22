"""Times streams of requests that each have a new shape: `python tools/benchmarks/streams.py`."""

from __future__ import annotations

import importlib.util
import itertools
import json
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import onnx
import page
import platformdirs
import typer
from compare import cores
from measurement import PAUSE_SECONDS, largest_error, run_times
from onnx import helper, numpy_helper
from peers import PEERS, Arrays, Run
from speeds import Rows, minilm_file, sentence, summary

import armpy

#: A session gets so many requests before the clock starts, and then so many on the clock.
_WARM_UP, _TIMED = 10, 30
_MOST_ROUNDS = 5
_PIPER_VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
#: English words as Piper takes them, in the International Phonetic Alphabet.
_WORDS = """ðə ɹˈɪvɚ kˈæɹid smˈɔːl bˈoʊts pˈæst ɐn ˈoʊld stˈoʊn bɹˈɪdʒ wˌaɪl tʃˈɪldɹən wˈɑːtʃt fɹʌm
ɡɹˈiːn bˈæŋks ænd ˈiːvnɪŋ lˈaɪt fˈɛl ˌoʊvɚ kwˈaɪət hˈaʊzɪz"""  # noqa: RUF001

#: A model's file, and its requests.
_Stream = tuple[Path, list[Arrays]]


def _distinct(choices: Iterable[Any]) -> list[Any]:
    """One of the choices for each request, in a seeded order."""
    choices = list(choices)
    order = np.random.default_rng(0).permutation(len(choices))
    return [choices[at] for at in order[: _WARM_UP + _TIMED]]


def _noise(*shape: int) -> Any:
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def _minilm() -> _Stream:
    shapes = _distinct(itertools.product(range(1, 5), range(8, 121)))
    return minilm_file(), [sentence(length, batch) for batch, length in shapes]


def _text_recogniser() -> _Stream:
    package = importlib.util.find_spec("rapidocr")  # importing it would need OpenCV
    models = Path(package.origin).with_name("models") if package and package.origin else None
    if not models or not (model := max(models.glob("*_rec_*.onnx"), default=None)):
        raise FileNotFoundError("it needs `pip install --no-deps rapidocr`")
    return model, [{"x": _noise(1, 3, 48, width)} for width in _distinct(range(96, 541))]


def _bidirectional_lstm(features: int = 128, units: int = 256) -> _Stream:
    shapes = {"w": (2, 4 * units, features), "r": (2, 4 * units, units), "b": (2, 8 * units)}
    graph = helper.make_graph(
        [helper.make_node("LSTM", "xwrb", "y", hidden_size=units, direction="bidirectional")],
        "lstm",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ("steps", 1, features))],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ("steps", 2, 1, units))],
        [numpy_helper.from_array(_noise(*x) / units**0.5, name) for name, x in shapes.items()],
    )
    path = platformdirs.user_cache_path("armpy") / "benchmarks" / "bidirectional_lstm.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return path, [{"x": _noise(steps, 1, features)} for steps in _distinct(range(8, 121))]


def _piper() -> _Stream:
    """Sentences of 3 to 16 words. The noise scales are 0, so both runtimes speak for as long."""
    from huggingface_hub import hf_hub_download

    repository, voice = _PIPER_VOICE
    settings = Path(hf_hub_download(repository, f"{voice}.json")).read_text("utf-8")
    numbers = json.loads(settings)["phoneme_id_map"]
    random = np.random.default_rng(0)
    by_length: dict[int, Arrays] = {}
    while len(by_length) < _WARM_UP + _TIMED:
        text = " ".join(random.choice(_WORDS.split(), random.integers(3, 17)))
        # A sentence has a mark at each end, and a pad between any two phonemes.
        ids = np.array([[numbers[each][0] for each in "_".join(f"^{text}.$")]], np.int64)
        lengths, scales = np.array([ids.size], np.int64), np.array([0, 1, 0], np.float32)
        by_length.setdefault(ids.size, {"input": ids, "input_lengths": lengths, "scales": scales})
    return Path(hf_hub_download(repository, voice)), list(by_length.values())


_STREAMS: dict[str, tuple[str, Callable[[], _Stream]]] = {
    "minilm": ("all-MiniLM-L6-v2, batches of 1-4, 8-120 tokens", _minilm),
    "recogniser": ("RapidOCR's text recogniser, widths 96-540", _text_recogniser),
    "lstm": ("A bidirectional LSTM of 256 units, 8-120 steps", _bidirectional_lstm),
    "piper": ("Piper en_US-ljspeech-medium, 3-16 words", _piper),
}


def _served(run: Run, requests: list[Arrays]) -> tuple[float, Arrays]:
    """The milliseconds that the timed requests take together, and the outputs of the last."""
    time.sleep(PAUSE_SECONDS)
    for request in requests[:_WARM_UP]:
        run(request)
    start = time.perf_counter()
    for request in requests[_WARM_UP:]:
        outputs = run(request)
    return 1000 * (time.perf_counter() - start), outputs


def _compared(model: Path, requests: list[Arrays], rounds: int) -> dict[str, Any]:
    """Each round has new sessions, so that neither runtime has met the shapes before."""
    peer, ours, theirs = PEERS[0], [], []
    for _ in range(rounds):
        with armpy.load(model, backends=["GpuAcc"]) as session:
            milliseconds, outputs = _served(session.run, requests)
        ours.append(milliseconds)
        milliseconds, expected = _served(peer.load(model, cores()), requests)
        theirs.append(milliseconds)
    return summary([mine / other for mine, other in zip(ours, theirs, strict=True)]) | {
        "ms": statistics.median(ours),
        "peer": f"{peer.name} {peer.version}",
        "peer_ms": statistics.median(theirs),
        "error": largest_error(outputs, expected),
    }


def streams(rounds: int, names: Iterable[str] = _STREAMS) -> Rows:
    for title, make in map(_STREAMS.__getitem__, names):
        try:
            model, requests = make()
        except FileNotFoundError as error:
            typer.echo(f"left out {title}: {error}", err=True)
        else:
            yield title, _compared(model, requests, min(rounds, _MOST_ROUNDS))


def new_shape(rounds: int) -> Rows:
    """Short sentences, since the noise in a long run would hide the difference."""
    extra = []
    for _ in range(min(rounds, _MOST_ROUNDS)):
        with armpy.load(minilm_file(), backends=["GpuAcc"]) as session:
            lengths = _distinct(range(8, 8 + _WARM_UP + _TIMED))
            pairs = [run_times(session.run, sentence(each), 0, 2) for each in lengths]
        extra.append(statistics.median(first - second for first, second in pairs[_WARM_UP:]))
    yield "MiniLM's first run at a new length, less its second, ms", summary(extra)


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(_STREAMS)}. The default is all.")
    ] = None,
    rounds: Annotated[
        int, typer.Option(min=1, max=_MOST_ROUNDS, help="Turns that each runtime gets.")
    ] = 3,
) -> None:
    """Time 30 requests of unseen shapes, after 10 others, on GpuAcc and on ONNX Runtime."""
    if unknown := {*(names or ())} - {*_STREAMS}:
        raise typer.BadParameter(f"there is no {', '.join(sorted(unknown))}")
    for title, row in streams(rounds, names or _STREAMS):
        typer.echo(page.line(title, row))
    if not names or "minilm" in names:
        for title, row in new_shape(rounds):
            typer.echo(f"{title}: {page.figure(row)}")


if __name__ == "__main__":
    typer.run(main)
