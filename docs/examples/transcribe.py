"""Prints what is said in a WAV file, with whisper-tiny. Usage: transcribe.py SPEECH.wav"""

import struct
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import armpy

REPOSITORY = "Xenova/whisper-tiny"
RATE, SECONDS = 16_000, 30  # what the model hears at once
WINDOW, HOP, BANDS = 400, 160, 80
END, START, TRANSCRIBE, NO_TIMESTAMPS = 50257, 50258, 50359, 50363
LANGUAGES = slice(50259, 50358)


def read_wav(path):
    """The sound in one channel, from -1 to 1, and its rate. Python's `wave` reads no floats."""
    data, chunks, at = Path(path).read_bytes(), {}, 12
    while data[8:12] == b"WAVE" and at + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, at)
        chunks.setdefault(name, data[at + 8 : at + 8 + size])
        at += 8 + size + size % 2
    kind, channels, rate, frame = struct.unpack_from("<HHI4xH", chunks.get(b"fmt ", bytes(16)))
    if kind == 0xFFFE:  # the extensible format names its kind further on
        kind = chunks[b"fmt "][24]
    if kind not in (1, 3) or b"data" not in chunks:
        sys.exit(f"{path} is not a WAV file of integers or floats")
    width, samples = frame // channels, chunks[b"data"]
    samples = np.frombuffer(samples, np.uint8, len(samples) // frame * frame).reshape(-1, width)
    if kind == 3:
        sound = samples.view(f"<f{width}")
    elif width == 1:
        sound = samples / np.float32(128) - 1
    else:  # the upper two bytes are enough
        sound = samples[:, -2:].copy().view("<i2") / np.float32(32768)
    return sound.reshape(-1, channels).mean(axis=1), rate


def pieces(sound, rate):
    """Cuts at the quietest moment in the last 5 of every 30 seconds, so that words stay whole."""
    while len(sound) > SECONDS * rate:
        start, tenth = (SECONDS - 5) * rate, rate // 10
        loudness = np.abs(sound[start : start + 50 * tenth]).reshape(50, tenth).sum(axis=1)
        piece, sound = np.split(sound, [start + loudness.argmin() * tenth + tenth // 2])
        yield piece
    yield sound


def log_mel(sound, rate):
    """Whisper's input: the logarithm of the power in 80 bands, every 10 ms for 30 s."""
    sound = np.pad(sound, (0, SECONDS * rate - len(sound)))
    if rate != RATE:
        sound = np.fft.irfft(np.fft.rfft(sound), SECONDS * RATE) * (RATE / rate)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(sound, WINDOW // 2, "reflect"), WINDOW)
    power = np.abs(np.fft.rfft(frames[:-1:HOP] * np.hanning(WINDOW + 1)[:-1])) ** 2

    # The bands are triangles of equal area. Slaney's mel scale is logarithmic from 1 kHz, 15 mels.
    mels = np.linspace(0, 15 + 27 * np.log(RATE / 2000) / np.log(6.4), BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = (edges[at : at + 3] for at in range(BANDS))
    filters = [np.interp(hertz, each, [0, 2 / np.ptp(each), 0]) for each in triangles]
    levels = np.log10(np.maximum(filters @ power.T, 1e-10))
    return (np.maximum(levels, levels.max() - 8) / 4 + 1).astype(np.float32)[None]


def steer(tokens, logits):
    """The model names the language, is told to transcribe, and then writes nothing but text."""
    opening = {1: LANGUAGES, 2: TRANSCRIBE, 3: NO_TIMESTAMPS}
    allowed = opening.get(len(tokens), slice(END + 1))
    kept = logits[allowed].copy()
    logits[:] = -np.inf
    logits[allowed] = kept


def main(path):
    sound, rate = read_wav(path)
    for name in "config.json", "generation_config.json":  # `Decoder` looks for these
        hf_hub_download(REPOSITORY, name)
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    encoder = armpy.load(hf_hub_download(REPOSITORY, "onnx/encoder_model.onnx"))
    decoder = armpy.Decoder(hf_hub_download(REPOSITORY, "onnx/decoder_model_merged.onnx"))
    for piece in filter(np.any, pieces(sound, rate)):  # the model would make words of silence
        # The file also has each layer's attention weights as outputs, which would double the time.
        heard = encoder.run({"input_features": log_mel(piece, rate)}, outputs=["last_hidden_state"])
        inputs = {"encoder_hidden_states": heard["last_hidden_state"]}
        tokens = decoder.generate([START], max_new_tokens=224, inputs=inputs, adjust_logits=steer)
        print(tokenizer.decode([each for each in tokens if each < END]).strip(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
