"""Which of a decoder's inputs and outputs play which part."""

from __future__ import annotations

from collections.abc import Mapping

import attrs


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
