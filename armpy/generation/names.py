"""Which of a decoder's inputs and outputs play which part."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

import attrs

from armpy.errors import ModelError
from armpy.formats import Model, TensorSpec

#: The words in which the names of a cache's input and of its output differ.
_DIRECTIONS = re.compile(
    r"(?<![a-z])(key_values|past|presents?|new|next|updated|in|out|input|output|cache)(?![a-z])"
)


@attrs.frozen
class DecoderNames:
    """The parts of a decoder's inputs and outputs. The caller supplies any other input.

    Attributes:
        tokens: The input of the new tokens.
        logits: The output that scores the next token.
        caches: For each input that holds a row for each past token, the output that extends it.
            The rows lie along the last axis but one.
        memories: For each other input that one step hands to the next, the output that updates it.
            It starts as zeros. Examples are a recurrent layer's state and cross attention's keys.
        mask: The input that has a flag for each token so far, if there is one.
        positions: The input that numbers the new tokens, if there is one.
        cache_flag: The input that says whether there are past tokens, if there is one.
        head_size: The size of a cache's last axis, where the model leaves it free.
    """

    tokens: str
    logits: str
    caches: Mapping[str, str]
    memories: Mapping[str, str] = attrs.Factory(dict)
    mask: str | None = None
    positions: str | None = None
    cache_flag: str | None = None
    head_size: int | None = None


def find_names(model: Model, listed: Mapping[str, str], head_size: int | None) -> DecoderNames:
    """Recognise the exporters' usual names. Those `listed` in a genai_config.json come first."""

    def input_for(*usual: str) -> str | None:
        return _first_of([listed.get(usual[0]), *usual], model.inputs)

    tokens = input_for("input_ids", "decoder_input_ids", "tokens", "ids")
    if tokens is None or not model.inputs[tokens].dtype.is_integer:
        raise ModelError(
            "this is no decoder, since it takes no integers named 'input_ids'; its inputs are "
            + _listing(model.inputs)
        )
    logits = _first_of([listed.get("logits"), "logits", "lm_logits", "output"], model.outputs)
    if logits is None:
        raise ModelError(
            "this is no decoder, since it gives nothing named 'logits'; its outputs are "
            + _listing(model.outputs)
        )
    pairs = _pairs_by_words(model) | _listed_pairs(model, listed)
    return DecoderNames(
        tokens,
        logits,
        caches={x: y for x, y in pairs.items() if _grows(x, model.inputs[x])},
        memories={x: y for x, y in pairs.items() if not _grows(x, model.inputs[x])},
        mask=input_for("attention_mask", "decoder_attention_mask", "mask"),
        positions=input_for("position_ids", "positions", "cache_position"),
        cache_flag=input_for("use_cache_branch"),
        head_size=head_size,
    )


def _pairs_by_words(model: Model) -> dict[str, str]:
    """Pairs such as `past_key_values.0.key` and `present.0.key`, or `k0_in` and `k0_out`."""

    def subject(name: str) -> tuple[str, ...]:
        return tuple(sorted(re.findall("[a-z]+|[0-9]+", _DIRECTIONS.sub("", name.lower()))))

    outputs = {subject(name): name for name in model.outputs}
    return {
        name: outputs[subject(name)]
        for name, spec in model.inputs.items()
        if subject(name) in outputs and (spec.shape is None or len(spec.shape) > 2)
    }


def _listed_pairs(model: Model, listed: Mapping[str, str]) -> dict[str, str]:
    """`past_key_names` goes with `present_key_names`, and `%d` stands for a layer's number."""
    pairs = {}
    for part, past in listed.items():
        if part.startswith("past") and (present := listed.get(part.replace("past", "present", 1))):
            for layer in map(str, range(len(model.inputs) + len(model.outputs))):
                pairs[past.replace("%d", layer)] = present.replace("%d", layer)
    return {x: y for x, y in pairs.items() if x in model.inputs and y in model.outputs}


def _grows(name: str, spec: TensorSpec) -> bool:
    """Cross attention's keys have a free length too, but it is the encoder's."""
    has_free_rows = spec.shape is None or any(isinstance(x, str) for x in spec.shape[-2:-1])
    return has_free_rows and not re.search("encoder|cross", name)


def _first_of(wanted: Iterable[str | None], present: Mapping[str, TensorSpec]) -> str | None:
    return next((name for name in wanted if name in present), None)


def _listing(specs: Mapping[str, TensorSpec]) -> str:
    return ", ".join(map(repr, list(specs)[:6])) + (" and more" if len(specs) > 6 else "")
