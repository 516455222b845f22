"""A Dask cluster of worker processes that listens on this machine alone."""

import contextlib

import pytest


@contextlib.contextmanager
def local_cluster(workers, threads=1, **scheduler):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    # Without its dashboard, the scheduler still answers HTTP, by default on every interface.
    scheduler |= {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=workers, threads_per_worker=threads, scheduler_kwargs=scheduler, **local
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
