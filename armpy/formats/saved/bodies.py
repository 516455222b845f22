"""The bodies of branches and loops in a file: a few networks each, like the main graph."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from armpy.errors import ArmpyError, InputError, ModelError
from armpy.formats.body_model import BodyModel, BodyModels, result_name
from armpy.formats.examples import LIKELY_SIZES, covering_networks
from armpy.formats.model import Request
from armpy.formats.recorded_model import RecordedModel
from armpy.formats.saved.compact_weights import UnfoldingNetwork
from armpy.layers.control.bodies import Body, Port
from armpy.network import Network, Tensor
from armpy.network.driven import DrivenDescriptor
from armpy.network.recording import Recording
from armpy.sizes import example
from armpy.tensor import TensorInfo

#: A loop is followed for this many steps, for as long as the shapes that it carries change.
_FOLLOWED_STEPS = 4
#: Nested bodies multiply their networks. Past this many layers, each gets only its likeliest one.
_MOST_LAYERS = 50_000

#: The name of a layer, and the field of its descriptor that holds a body.
Place = tuple[str, str]
#: A body's inputs.
Example = tuple[TensorInfo, ...]


class _Networks(RecordedModel):
    refusal = "its body was not saved for {request}, only for where {conditions}"


class SavedBody(Body):
    """A body that consists of finished networks. Without any, `refusal` says why."""

    def __init__(
        self, ports: list[Port], changing: int, recordings: Sequence[Recording], refusal: str
    ) -> None:
        self.ports, self.changing = ports, changing
        self.recordings, self.refusal = recordings, refusal

    @functools.cached_property
    def depth(self) -> int:
        inner = (body for each in self.recordings for _, body in bodies_in(each.network))
        return 1 + max((each.depth for each in inner if isinstance(each, SavedBody)), default=0)

    def build(self, network: Network, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if not self.recordings:
            raise ModelError(f"its body could not be saved: {self.refusal}")
        named = dict(zip(self.input_names, inputs, strict=True))
        types = {name: tensor.dtype for name, tensor in named.items()}
        fitting = [
            each
            for each in self.recordings
            if types == {name: tensor.dtype for name, tensor in each.network.inputs.items()}
        ]
        if not fitting:
            raise InputError(f"its body was not saved for inputs of {', '.join(types.values())}")
        _Networks(fitting).build(network, named)
        names = itertools.takewhile(
            network.outputs.__contains__, map(result_name, itertools.count())
        )
        return [network.outputs.pop(name) for name in list(names)]


def bodies_in(network: Network) -> Iterator[tuple[Place, Body]]:
    for layer in network.layers:
        if isinstance(layer.descriptor, DrivenDescriptor):
            for field, value in attrs.asdict(layer.descriptor, recurse=False).items():
                if isinstance(value, Body):
                    yield (layer.name, field), value


class BodyRecorder:
    """Builds each body for the inputs that it is likely to get, and for those nearby.

    Attributes:
        refusals: For each place, why its body could never be built, or "" if it could.
    """

    def __init__(self) -> None:
        self.refusals: dict[Place, str] = {}
        self._examples: defaultdict[Place, dict[Example, None]] = defaultdict(dict)
        self._layers = 0

    def note_examples(self, network: Network) -> None:
        """Let the bodies at these places serve this network's inputs too, whichever is saved."""
        for place, body in bodies_in(network):
            self._examples[place][_example_of(body)] = None

    def recorded(self, place: Place, body: Body) -> SavedBody:
        saved = _copied(body) if isinstance(body, SavedBody) else self._traced(place, body)
        self._layers += sum(1 + len(each.network.layers) for each in saved.recordings)
        if saved.recordings or place not in self.refusals:
            self.refusals[place] = "" if saved.recordings else saved.refusal
        return saved

    def _traced(self, place: Place, body: Body) -> SavedBody:
        models, recordings, refusal = BodyModels(body), list[Recording](), ""
        is_thorough = self._layers < _MOST_LAYERS
        others = [*self._examples[place], *_resized_examples(body)] if is_thorough else []
        requests: defaultdict[BodyModel, list[Request]] = defaultdict(list)
        for infos in dict.fromkeys([_example_of(body), *(x for x in others if _fits(body, x))]):
            steps = _first_steps(body, models, list(infos))
            try:
                for model, request, network in itertools.islice(
                    steps, _FOLLOWED_STEPS if is_thorough else 1
                ):
                    requests[model].append(request)
                    self.note_examples(network)
            except ArmpyError as error:  # a run may never come to it
                refusal = refusal or str(error)
        for model, own in requests.items():
            trace = functools.partial(_trace, model)
            recordings += covering_networks(model, own, trace) if is_thorough else map(trace, own)
        return SavedBody(body.ports, body.changing, recordings, "" if recordings else refusal)


def _copied(body: SavedBody) -> SavedBody:
    """The same networks, built again so that their weights stay compact."""
    models, recordings = BodyModels(body), []
    for each in body.recordings:
        model = models.admitting([example(x.info) for x in each.network.inputs.values()])
        recordings.append(_trace(model, Request.of(each.network)))
    return SavedBody(body.ports, body.changing, recordings, body.refusal)


def _example_of(body: Body) -> Example:
    return tuple(TensorInfo(each.likely, each.dtype) for each in body.ports)


def _resized_examples(body: Body) -> Iterator[Example]:
    """A branch may be meant for other sizes than its example's, as for another sample rate."""
    for likely in () if body.changing else LIKELY_SIZES:
        with contextlib.suppress(ArmpyError):
            yield tuple(_resized(port, likely) for port in body.ports)


def _resized(port: Port, likely: int) -> TensorInfo:
    pairs = zip(port.sizes, port.likely, strict=True)
    return TensorInfo([likely if isinstance(x, str) and y > 1 else y for x, y in pairs], port.dtype)


def _fits(body: Body, infos: Example) -> bool:
    pairs = zip(body.ports, infos, strict=False)
    return len(infos) == len(body.ports) and all(x.widened(y.dtype, y.shape) is x for x, y in pairs)


def _first_steps(
    body: Body, models: BodyModels, infos: list[TensorInfo]
) -> Iterator[tuple[BodyModel, Request, Network]]:
    """Build each step in turn, until the shapes repeat. A branch has one step."""
    names = body.input_names
    for step in itertools.count():
        shapes = {name: info.shape for name, info in zip(names, infos, strict=True)}
        request = Request(shapes, {names[0]: np.array(step, np.int64)} if body.changing else {})
        model = models.admitting(infos)
        network = _trace(model, request).network
        yield model, request, network
        results = (network.outputs[result_name(at)] for at in range(1, body.changing))
        carried = [TensorInfo(example(each.shape), each.dtype) for each in results]
        if carried == infos[1 : 1 + len(carried)]:
            return
        infos[1 : body.changing] = carried


def _trace(model: BodyModel, request: Request) -> Recording:
    network = model.trace(request, UnfoldingNetwork())
    network.prune()
    return Recording(network)
