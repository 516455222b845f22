import numpy as np
import pytest

import armpy
from armpy import TensorInfo, layers
from armpy.backend.handles import HostMemory
from armpy.optimizer.memory import plan_memory
from support.graphs import network_of, noise


def test_a_chain_needs_room_for_two_tensors():
    def chain(x):
        for _ in range(9):
            x = (x.reshape(8, 32) @ noise(32, 32)).reshape(256)
        return x

    assert armpy.optimize(network_of(chain, (256,)), "CpuRef").arena_bytes == 2 * 1024


@pytest.mark.parametrize("largest_arena", [1 << 40, 512])
def test_live_tensors_never_overlap(largest_arena):
    random = np.random.default_rng(0)

    def graph(x):
        tensors = [x]
        for _ in range(60):
            a, b = (tensors[i] for i in random.integers(len(tensors), size=2))
            tensors.append(a.apply(layers.ConcatDescriptor(), b)[: random.integers(1, 100)])
        return tuple(tensors[-12:])

    network, manager = network_of(graph, TensorInfo((20,))), HostMemory()
    network.prune()
    manager.largest_arena = largest_arena
    layout = plan_memory(network, manager)
    arenas = [np.full(size, -1) for size in layout.arenas]
    tags = {tensor: tag for tag, tensor in enumerate(layout.places)}

    def memory(tensor):
        arena, offset = layout.places[tensor]
        assert offset % manager.alignment == 0
        assert offset == 0 or offset + tensor.info.nbytes <= largest_arena
        return arenas[arena][offset : offset + tensor.info.nbytes]

    steps = [([], network.inputs.values()), *((x.inputs, x.outputs) for x in network.layers)]
    for reads, writes in [*steps, (network.outputs.values(), [])]:
        for tensor in writes:
            memory(tensor)[:] = tags[tensor]
        assert all(memory(x).tolist() == [tags[x]] * x.info.nbytes for x in reads)
