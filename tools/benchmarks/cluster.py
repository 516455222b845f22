"""The report's measure of what Dask costs, with its client and scheduler on the same cores."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator

import numpy as np
from classifiers import classifier_file
from compare import cores
from speeds import Rows, summary

import armpy

_IMAGES = 480


def _seconds(results: Iterator[object]) -> float:
    start = time.perf_counter()
    for result in results:
        if isinstance(result, Exception):
            raise result
    return time.perf_counter() - start


def dask(rounds: int) -> Rows:
    from distributed import Client, LocalCluster

    pool = np.random.default_rng(0).standard_normal((16, 1, 3, 224, 224), np.float32)
    images = list(itertools.islice(itertools.cycle(pool), _IMAGES))
    cluster = LocalCluster(
        n_workers=cores(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    session = armpy.load(classifier_file("resnet18"), backends=["GpuAcc"])
    with cluster, Client(cluster) as client, session:

        def mapped() -> float:
            return _seconds(y for _, y in armpy.map_on_cluster(session, enumerate(images), client))

        session.run(images[0])
        mapped()  # each worker compiles its kernels
        ratios = [mapped() / _seconds(map(session.run, images)) for _ in range(min(rounds, 5))]
    yield f"ResNet-18 on {_IMAGES} images, Dask over one session's loop", summary(ratios)
