"""A model's chat template, which lays a conversation out as the text that it was trained on."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from armpy import ModelError
from armpy.generation.model_folder import Config

_MOST_SECONDS = 10

#: Its "role" and its "content".
Message = Mapping[str, str]


@attrs.frozen
class ChatTemplate:
    path: Path
    source: str

    def render(self, messages: Sequence[Message], named_tokens: Mapping[str, str]) -> str:
        """The conversation, up to where the model's reply begins."""
        variables = {"messages": messages, "add_generation_prompt": True, **named_tokens}
        variables |= {"tools": None, "documents": None}
        request = {"source": self.source, "variables": variables, "seconds": _MOST_SECONDS}
        try:
            worker = subprocess.run(
                # -P keeps the files of the current folder from standing in for modules.
                [sys.executable, "-P", "-m", "armpy_cli.chat.template_worker"],
                input=json.dumps(request).encode(),
                capture_output=True,
                timeout=_MOST_SECONDS,
                check=True,
            )
            answer = json.loads(worker.stdout)
        except subprocess.TimeoutExpired:
            answer = {"error": f"it runs for over {_MOST_SECONDS} seconds"}
        except subprocess.CalledProcessError as error:
            answer = {"error": f"its process ends with status {error.returncode}"}
        if "error" in answer:
            raise ModelError(f"the chat template in {self.path} fails: {answer['error']}")
        return answer["text"]


def read_template(folder: Path) -> ChatTemplate | None:
    """A base model, which only continues text, has none."""
    if os.path.lexists(path := folder / "chat_template.jinja"):
        if not path.is_file():  # without its template a model would still answer, but badly
            raise ModelError(f"the chat template {path} is no regular file, or a broken link")
        try:
            return ChatTemplate(path, path.read_text("utf-8-sig"))
        except UnicodeError as error:
            raise ModelError(f"{path} is not UTF-8 text: {error}") from None
    for name in ("tokenizer_config.json", "chat_template.json"):
        config = Config.read(folder / name)
        source = config.get("chat_template")
        if isinstance(source, list):  # several, for tools and the like
            named = (each for each in source if isinstance(each, dict))
            source = next((x.get("template") for x in named if x.get("name") == "default"), source)
        if source and not isinstance(source, str):
            raise config.refusal("chat_template", "a string, or a list with one named 'default'")
        if source:
            return ChatTemplate(config.path, source)
    return None
