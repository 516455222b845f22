"""Saves a model's networks."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from armpy.errors import InputError, UnsupportedError, reporting_memory
from armpy.files import Source
from armpy.formats.body_model import PlannedInputs
from armpy.formats.examples import (
    covering_networks,
    example_request,
    unshared_networks,
    with_every_axis,
)
from armpy.formats.model import Model, Request
from armpy.formats.recorded_model import RecordedModel
from armpy.formats.saved.bodies import BodyRecorder
from armpy.formats.saved.compact_weights import UnfoldingNetwork
from armpy.formats.saved.container import writing
from armpy.formats.saved.network_writer import NetworkWriter
from armpy.formats.saved.records import (
    GraphRecord,
    Manifest,
    SignatureRecord,
)
from armpy.network import Network, NotConstantError
from armpy.network.recording import Recording
from armpy.tensor import Shape

_WITH_VALUES = "give the values of the inputs that decide it, or save a session that has run"
_log = logging.getLogger("armpy")
_progress = logging.getLogger("armpy.progress")


#: Requests by the key of their signature. None stands for the main graph.
Requests = Mapping[str | None, Sequence[Request]]


@reporting_memory()
def save_model(
    model: Model,
    requests: Requests,
    path: str | os.PathLike[str],
    also_read: Sequence[Source] = (),
    planned: Sequence[PlannedInputs] = (),
) -> list[Mapping[str, Shape]]:
    """Save networks for these requests and their like, and return the main graph's shapes.

    A graph without a request is saved with the networks that it consists of, or for likely sizes.
    The body of a branch or a loop is also saved for each of `planned` that fits it.
    """
    graphs = model.graphs
    wanted: dict[Model, list[Request]] = {graph: [] for graph in graphs}
    for key, own in requests.items():
        wanted[(key is not None and model.entries[key].model) or model] += own
    distinct = {tuple(sorted(x.items())): x for x in map(model.tensor_shapes, wanted[model])}
    shapes: list[Mapping[str, Shape]] = [*distinct.values()] or _default_shapes(model)
    with writing(path, model.sources, also_read) as writer:
        tables, records = NetworkWriter(writer), []
        for graph, own in wanted.items():
            # Bodies that have been written take no more networks.
            tables.body_recorder = BodyRecorder(planned)
            try:
                networks = [
                    tables.record(each) for each in _networks(graph, own, tables.body_recorder)
                ]
            except (UnsupportedError, InputError) as error:
                if graph is model or own:
                    raise
                _log.warning("a signature cannot be saved: %s", error)
                networks = []
            records.append(GraphRecord(dict(graph.inputs), dict(graph.outputs), networks))
        signatures = {
            key: SignatureRecord(
                graphs.index(x.model or model), dict(x.input_names), dict(x.output_names)
            )
            for key, x in model.entries.items()
        }
        manifest = Manifest(
            dict(model.inputs),
            dict(model.optional_inputs),
            dict(model.input_aliases),
            dict(model.outputs),
            [json.loads(text) for text in tables.infos],
            [json.loads(text) for text in tables.descriptors],
            records[0].networks,
            [dict(each) for each in shapes],
            records[1:],
            signatures,
            dict(model.metadata),
            tables.bodies,
        )
        writer.finish(tables.encode(manifest))
    return shapes


def _default_shapes(model: Model) -> list[Mapping[str, Shape]]:
    """Sizes that armpy has made up are no example for a file's users."""
    declared, saved = model.complete_shapes({}), list(filter(model.admits, model.saved_shapes))
    is_whole = declared.keys() >= model.inputs.keys()
    return saved or [model.tensor_shapes(Request(declared))] * is_whole


def _networks(
    model: Model, requests: Sequence[Request], bodies: BodyRecorder
) -> Iterator[UnfoldingNetwork]:
    if isinstance(model, RecordedModel) and not requests:
        networks: list[Network] = list(map(UnfoldingNetwork.copy_of, model.recordings))
    else:
        requests = requests or [example_request(model, {})]
        networks = [each.network for each in _traced(model, requests, bodies)]
    for network in networks:
        bodies.note(network)
    bodies.finish()
    for count, network in enumerate(networks, 1):
        _progress.info("saving network %d", count)
        yield cast(UnfoldingNetwork, network)


def _traced(model: Model, requests: Sequence[Request], bodies: BodyRecorder) -> list[Recording]:
    def trace(request: Request) -> Recording:
        network = model.trace(request, UnfoldingNetwork())
        network.prune()
        if any(request is each for each in requests):
            bodies.note(network)  # it may give way to one that has the same guards
        return Recording(network)

    try:
        try:
            found = covering_networks(model, requests, trace)
        except NotConstantError:
            requests = [x for request in requests for x in with_every_axis(request, trace)]
            found = covering_networks(model, requests, trace)
    except NotConstantError as error:
        raise UnsupportedError(f"{error.as_refusal()}; {_WITH_VALUES}") from None
    return found + unshared_networks(model, found[0], trace)
