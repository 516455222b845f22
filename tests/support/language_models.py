"""Language models small enough to compute by hand, and a tokenizer of bytes."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support.onnx_models import parsed_model

_RANDOM = np.random.default_rng(0)
WORDS, SHORT, LONG, HEAD = (
    _RANDOM.standard_normal(shape, np.float32) for shape in [(50, 4), (8, 4), (24, 4), (4, 50)]
)


def _save(path, graph, **weights):
    model = parsed_model(graph)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def summing_model(
    path, *, switches=False, has_bias=False, square_mask=False, past="past.0", present="present.0"
):
    """It caches each token's embedding plus its position's, and scores the sum of all of them.

    With `switches`, the positions of a sequence of up to 8 tokens come from another table. With
    `square_mask`, it reads only a whole sequence or one token.
    """
    choice = """If(is_long) <then_branch = a() => (float[24, 4] y) { y = Identity(long) },
        else_branch = b() => (float[8, 4] y) { y = Identity(short) }>"""
    graph = f"""(int64[1, n] input_ids, int64[1, t] attention_mask, int64[1, n] position_ids,
        float[1, 1, p, 4] "{past}" {", float[50] bias" * has_bias})
        => (float[1, 1, 50] logits, float[1, 1, t, 4] "{present}")
        <int64 zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] eight = {{8}}> {{
        total = Shape <start = 1> (attention_mask)
        is_long = Greater(total, eight)
        table = {choice if switches else "Identity(long)"}
        word = Gather(words, input_ids)
        place = Gather(table, position_ids)
        row = Add(word, place)
        mask = {"Mul(attention_mask, input_ids)" if square_mask else "Identity(attention_mask)"}
        any = ReduceMax <keepdims = 0> (mask)
        is_open = GreaterOrEqual(any, zero)
        rows = Unsqueeze(row, one)
        "{present}" = Concat <axis = 2> ("{past}", rows)
        sum = ReduceSum <keepdims = 0> ("{present}", two)
        sine = Sin(sum)
        hidden = Where(is_open, sine, sum)
        scores = MatMul(hidden, head)
        logits = {"Add(scores, bias)" if has_bias else "Identity(scores)"}
    }}"""
    return _save(path, graph, words=WORDS, short=SHORT, long=LONG, head=HEAD)


def summed_tokens(prompt, count, *, switches=False, bias=0):
    """What `summing_model` adds to a prompt, computed without a cache."""
    tokens = list(prompt)
    for _ in range(count):
        table = SHORT if switches and len(tokens) <= 8 else LONG
        rows = WORDS[tokens].astype(np.float64) + table[: len(tokens)]
        tokens.append(int((np.sin(rows.sum(0)) @ HEAD + bias).argmax()))
    return tokens[len(prompt) :]


#: The tokens after the 256 bytes.
START, END = 256, 257
TEMPLATE = (
    "{% for m in messages %}{{ bos_token + m.role[0] + m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}>{% endif %}"
)


def reciting_folder(folder, reply, template=TEMPLATE, context=None):
    """A model without a cache that answers with `reply`, in which no byte may come twice."""
    chain = [*reply.encode(), END]
    assert len(set(chain)) == len(chain)
    following = np.full(258, chain[0])
    following[chain[:-1]] = chain[1:]
    graph = "(int64[1, n] input_ids) => (float[1, n, 258] logits) {logits = Gather(t, input_ids)}"
    _save(folder / "model.onnx", graph, t=50 * np.eye(258, dtype=np.float32)[following])
    write_json(folder / "config.json", {"max_position_embeddings": context})
    write_tokenizer(folder)
    if template:
        (folder / "chat_template.jinja").write_text(template, "utf-8")
    return folder


def write_tokenizer(folder):
    """Each byte is its own token, as in a SentencePiece tokenizer without a vocabulary."""
    pytest.importorskip("tokenizers")
    pytest.importorskip("jinja2")
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip"], False)
    special = {"<s>": START, "</s>": END}
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)} | special
    first, text = {"SpecialToken": {"id": "<s>", "type_id": 0}}, {"id": "A", "type_id": 0}
    content = {
        "version": "1.0",
        "added_tokens": [
            {"id": token, "content": spelling, "special": True, **flags, "normalized": token == END}
            for spelling, token in special.items()
        ],
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": True},
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [first, {"Sequence": text}],
            "pair": [first, {"Sequence": text}, {"Sequence": text | {"id": "B"}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [START], "tokens": ["<s>"]}},
        },
    }
    write_json(folder / "tokenizer.json", content)
    named = {"bos_token": "<s>", "eos_token": {"content": "</s>"}}
    write_json(folder / "tokenizer_config.json", named)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), "utf-8")
