"""Speaks a sentence into a WAV file, with a Piper voice. Usage: speak.py TEXT OUT.wav"""

import json
import re
import subprocess
import sys
import unicodedata
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import armpy

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
text, destination = sys.argv[1:]
settings = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_bytes())


def phonemes_of(words):
    command = ["espeak-ng", "-q", "--ipa", "-v", settings["espeak"]["voice"], "--stdin"]
    found = subprocess.run(command, input=words, capture_output=True, encoding="utf-8", check=True)
    return unicodedata.normalize("NFD", " ".join(found.stdout.split()))


# eSpeak drops the punctuation, which the voice needs for its pauses.
clauses = re.findall(r"(.+?)([,.;:!?](?=\s|$)|$)", " ".join(text.split()))
phonemes = " ".join(phonemes_of(words) + mark for words, mark in clauses)

# The voice takes "^" first and "$" last, and the pad "_" after every other symbol.
numbers = settings["phoneme_id_map"]
symbols = "_".join(["^", *(each for each in phonemes if each in numbers), "$"])
ids = [number for symbol in symbols for number in numbers[symbol]]
scales = [settings["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]

# The sound's length is decided inside the model. One plan serves every sentence.
with armpy.load(hf_hub_download(REPOSITORY, VOICE)) as session:
    sound = session.run({"input": [ids], "input_lengths": [len(ids)], "scales": scales})["output"]

rate = settings["audio"]["sample_rate"]
with wave.open(destination, "wb") as file:
    file.setparams((1, 2, rate, 0, "NONE", ""))  # mono, 16 bits
    file.writeframes((np.clip(sound, -1, 1) * 32767).astype(np.int16).tobytes())
print(f"{destination}: {sound.size / rate:.1f} s")
