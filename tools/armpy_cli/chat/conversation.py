"""The turns of a chat so far, as the prompt for the next reply."""

from __future__ import annotations

from armpy import InputError
from armpy_cli import terminal
from armpy_cli.chat.template import ChatTemplate, Message
from armpy_cli.chat.tokenizer import Tokenizer, is_unicode


class Conversation:
    """Without a template there are no turns: each text is a prompt of its own, as it stands."""

    def __init__(
        self, tokenizer: Tokenizer, template: ChatTemplate | None, system: str | None
    ) -> None:
        self.tokenizer, self.template = tokenizer, template
        if not is_unicode(system or ""):
            raise InputError("--system is not valid UTF-8 text")
        self._opening = [] if system is None else [self._message("system", system)]
        self._turns: list[Message] = []

    def prompt_for(self, text: str, longest: int | None) -> list[int]:
        """The tokens up to the reply. The oldest turns go if there are more than `longest`."""
        if not is_unicode(text):
            raise InputError("the prompt is not valid UTF-8 text")
        prompt = self._prompt(self._turns, text)
        if longest is None or len(prompt) <= longest or not self._turns:
            return prompt
        turns = self._turns
        while turns and len(prompt) > longest:
            # Half at once, since the model must read all that remains again.
            turns = turns[2 * max(1, len(turns) // 4) :]
            prompt = self._prompt(turns, text)
        if len(prompt) <= longest:
            terminal.alert("warning", "the context is full, so the oldest turns are forgotten")
            self._turns = turns
        return prompt

    def add_turn(self, text: str, reply: str) -> None:
        if self.template:
            self._turns += [self._message("user", text), self._message("assistant", reply)]

    def _prompt(self, turns: list[Message], text: str) -> list[int]:
        if self.template:
            messages = [*self._opening, *turns, self._message("user", text)]
            text = self.template.render(messages, self.tokenizer.named_tokens)
        return self.tokenizer.encode(text, add_start=not self.template)

    def _message(self, role: str, text: str) -> Message:
        return {"role": role, "content": self.tokenizer.as_plain_text(text)}
