import numpy as np
import pytest

import armpy
from armpy.optimizer.assignment import assign_backends
from armpy.runtime.subgraph import LoadedSubgraph

INPUTS = {"x": np.float32([1, 2])}


def loaded(backend, **options):
    network, backend = armpy.Network(), armpy.get_backend(backend)
    network.add_output("y", network.add_input("x", armpy.TensorInfo((2,))) * 3 + 1)
    assign_backends(network, [backend])
    return LoadedSubgraph(network, backend, **options)


@pytest.mark.parametrize("share_memory", [False, True])
def test_a_subgraph_runs_as_it_stands(backend, share_memory):
    assert loaded(backend, share_memory=share_memory).run(INPUTS)["y"].tolist() == [4, 7]


def test_a_run_that_writes_nothing_does_not_give_the_last_result(backend, monkeypatch):
    subgraph = loaded(backend)
    subgraph.run(INPUTS)
    monkeypatch.setattr(subgraph, "start", lambda: None)
    assert subgraph.run(INPUTS)["y"].tolist() == [85, 85]
