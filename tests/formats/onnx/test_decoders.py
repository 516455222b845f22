"""Tiny decoders from the usual exporters, against ONNX Runtime."""

import pytest

from support.decoding import check_decoding


@pytest.mark.parametrize("name", ["llama_builder_fp32", "llama_torch_fp32", "gpt2_torch_fp32"])
def test_a_prompt_and_steps_agree_with_onnxruntime(decoders, name):
    check_decoding(decoders / f"{name}.onnx")


def test_a_padded_batch_agrees_with_onnxruntime(decoders):
    check_decoding(decoders / "llama_builder_fp32.onnx", batch=3, padding=(0, 3, 1))
