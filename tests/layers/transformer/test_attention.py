"""What Attention's layer cases do not reach: its expansion, its memory and its operation count."""

import tracemalloc

import numpy as np
import pytest

import armpy
from armpy import TensorInfo, layers
from armpy.analysis.operation_counts import count_operations
from armpy.layers.transformer.attention import attend
from armpy_layer_tests import run_case
from armpy_layer_tests.cases.transformer.attention import attention_case, cases
from armpy_layer_tests.operands import literal
from armpy_reference import ReferenceBackend, attention


class WithoutAttention(ReferenceBackend):
    workloads = dict(ReferenceBackend.workloads)
    del workloads[layers.AttentionDescriptor]


def test_the_expansion_passes_every_case():
    results = [run_case(case, WithoutAttention()) for case in cases()]
    assert [str(each) for each in results if not each] == []


def test_the_reference_joins_its_blocks_of_queries(monkeypatch):
    monkeypatch.setattr(attention, "_BLOCK_SCORES", 200)
    mask = np.random.default_rng(0).random((11, 30), np.float32)
    case = attention_case("blocks", 11, 30, mask=literal(mask), causal=True, window=9)
    assert (result := run_case(case, "CpuRef")), result


def test_the_reference_never_holds_all_the_scores():
    x = np.ones((1, 2, 3000, 4), np.float32)
    tracemalloc.start()
    try:
        armpy.run_layer(layers.AttentionDescriptor(causal=True), x, x, x, backend="CpuRef")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * 3000 * 3000 * 4 / 4


@pytest.mark.parametrize(("key_count", "count"), [(None, 9600), (7, 6720)])
def test_both_products_are_counted_over_the_keys_that_count(key_count, count):
    network = armpy.Network()
    shapes = {"query": (2, 4, 5, 8), "keys": (2, 2, 10, 8), "values": (2, 2, 10, 16)}
    inputs = [network.add_input(name, TensorInfo(shape)) for name, shape in shapes.items()]
    attend(*inputs, key_count=key_count)
    assert count_operations(network.layers).multiply_adds == count
