"""Feeds a decoder a prompt and then single tokens, in armpy and in ONNX Runtime."""

import numpy as np

import armpy
from support.onnx_models import onnxruntime_session

_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


def _dtype(argument):
    return np.dtype(_TYPES.get(argument.type, argument.type[len("tensor(") : -1]))


def first_caches(peer, batch=1, head_size=16, window_rows=8):
    """The `past` inputs before any token.

    `head_size` is used where the file leaves it free. The builder's caches of a sliding window keep
    their size, which is `window_rows`.
    """

    def size(axis, declared, rank):
        if isinstance(declared, int):
            return declared
        if "sliding" in str(declared):
            return window_rows
        return batch if axis == 0 else head_size if axis == rank - 1 else 0

    return {
        each.name: np.zeros(
            [size(axis, n, len(each.shape)) for axis, n in enumerate(each.shape)], _dtype(each)
        )
        for each in peer.get_inputs()
        if each.name.startswith("past")
    }


def next_caches(caches, outputs):
    """The `past` inputs of the run that follows these outputs."""
    return {
        name: outputs[name.replace("past_key_values", "present").replace("past", "present")]
        for name in caches
    }


def token_inputs(peer, tokens, mask):
    """The inputs besides the caches. `mask` covers the earlier tokens and these."""
    places = np.maximum(mask.cumsum(1) - 1, 0)[:, -tokens.shape[1] :]
    if any(x.name == "position_ids" and len(x.shape) == 3 for x in peer.get_inputs()):
        places = np.stack([places] * 3)  # in time, height and width
    known = {"input_ids": tokens, "attention_mask": mask, "position_ids": places}
    return {x.name: known[x.name].astype(_dtype(x)) for x in peer.get_inputs() if x.name in known}


def check_decoding(
    model, backend="CpuRef", *, lengths=(5, 1, 1, 1), batch=1, padding=None, tolerance=1e-3,
    head_size=16, vocabulary=256, options=None, session=None,
):  # fmt: skip
    """Compare the logits and the caches over runs of `lengths` random tokens.

    Each runtime is fed its own caches. `tolerance` is a share of each output's spread, and
    `padding` counts the masked tokens at the end of each sequence's first run. `model` is a path
    or a ModelProto. The session, which may be given, is returned.
    """
    peer = onnxruntime_session(model)
    source = model.SerializeToString() if hasattr(model, "graph") else model
    session = session or armpy.load(source, [backend], {backend: options or {}})
    names = [each.name for each in peer.get_outputs()]
    # ONNX Runtime leaves garbage in the unused rows of these.
    sliding = {each.name for each in peer.get_outputs() if "sliding" in str(each.shape)}
    random = np.random.default_rng(0)
    ours = theirs = first_caches(peer, batch, head_size)
    mask = np.ones((batch, 0), np.int64)
    for run, length in enumerate(lengths):
        real = np.ones((batch, length), bool)
        if padding and not run:
            real = np.arange(length) < length - np.array(padding)[:, None]
        mask = np.hstack([mask, real])
        inputs = token_inputs(peer, random.integers(0, vocabulary, (batch, length)), mask)
        expected = dict(zip(names, peer.run(None, inputs | theirs), strict=True))
        found = session.run(inputs | ours)
        for name, wanted in expected.items():
            assert (found[name].shape, found[name].dtype) == (wanted.shape, wanted.dtype), name
            if name in sliding:
                continue
            # The logits of padding mean nothing.
            rows = real if name == "logits" and wanted.shape[1] == length else ...
            wanted = wanted[rows].astype(np.float64)
            error = np.abs(found[name][rows] - wanted).max() / wanted.std()
            assert error <= tolerance, f"{name} differs by {error:.2g} of its spread in run {run}"
        ours, theirs = next_caches(ours, found), next_caches(theirs, expected)
    return session
