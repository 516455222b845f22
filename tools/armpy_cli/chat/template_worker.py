"""Renders one chat template, in a process of its own: JSON in, JSON out.

A template is a stranger's code. jinja2's sandbox keeps it from Python's objects and from files, and
the process's limits keep it from the machine's time and memory.
"""

from __future__ import annotations

import contextlib
import datetime
import json
import sys
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment, SecurityError

_MOST_BYTES = 512 << 20
#: How much a template may add to twice the length of what it is given.
_MOST_ADDED_CHARACTERS = 1 << 20


class _GenerationTag(Extension):
    """`{% generation %}` marks a model's own words for training, and changes no text."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Sandbox(ImmutableSandboxedEnvironment):
    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        """By default a forbidden attribute prints as nothing, which would hide the attempt."""
        raise SecurityError(f"the sandbox forbids the attribute {attribute!r}")


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    """jinja2's own filter escapes HTML, which models were not trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


def _render(source: str, variables: dict[str, Any]) -> str:
    """With the settings and helpers that Hugging Face's transformers gives a template."""
    sandbox = _Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
    )
    sandbox.filters["tojson"] = _to_json
    sandbox.globals["raise_exception"] = _raise_exception
    sandbox.globals["strftime_now"] = lambda layout: datetime.datetime.now().strftime(layout)
    text = sandbox.from_string(source).render(variables)
    if len(text) > 2 * len(json.dumps(variables)) + _MOST_ADDED_CHARACTERS:
        raise TemplateError(f"it writes {len(text):,} characters, which is too many")
    if not text:
        raise TemplateError("it writes nothing")
    text.encode()  # an escape in a string can make a surrogate, which no tokenizer takes
    return text


def _limit_this_process(seconds: int) -> None:
    """The parent keeps the time too, but it may be killed first."""
    if sys.platform != "win32":
        import resource

        for kind, limit in (resource.RLIMIT_AS, _MOST_BYTES), (resource.RLIMIT_CPU, seconds + 1):
            with contextlib.suppress(ValueError, OSError):  # a stricter limit holds already
                resource.setrlimit(kind, (limit, limit))


def main() -> None:
    request = json.load(sys.stdin)
    _limit_this_process(request["seconds"])
    try:
        answer = {"text": _render(request["source"], request["variables"])}
    except MemoryError:
        answer = {"error": f"it needs over {_MOST_BYTES >> 20} MiB of memory"}
    except Exception as error:  # a template can cause any of Python's errors
        answer = {"error": f"{error!s:.500}" or type(error).__name__}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
