"""The bodies of branches and loops in a file: a few networks each, like the main graph."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from typing import cast

import attrs
import numpy as np

from armpy.errors import ArmpyError, InputError, ModelError
from armpy.formats.body_model import BodyModel, BodyModels, PlannedInputs, result_name
from armpy.formats.examples import LIKELY_SIZES, MOST_TRIALS, covering_networks
from armpy.formats.model import Request
from armpy.formats.recorded_model import RecordedModel
from armpy.formats.saved.compact_weights import UnfoldingNetwork
from armpy.layers.control.bodies import Body, Port
from armpy.layers.control.branches import IfDescriptor
from armpy.layers.control.loops import LoopDescriptor
from armpy.network import Network, Tensor
from armpy.network.driven import DrivenDescriptor, is_reading_name
from armpy.network.recording import Recording
from armpy.sizes import example
from armpy.tensor import DataType, TensorInfo

#: A loop is followed for this many steps, for as long as the shapes that it carries change.
_FOLLOWED_STEPS = 4
#: The search for a body's other variants ends after this many imports of it, or once all the bodies
#: together have this many layers.
_MOST_TRIALS, _MOST_LAYERS = 64, 50_000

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
        types = [each.dtype for each in inputs]
        fitting = _taking(self.recordings, types)
        if not fitting:
            raise InputError(f"its body was not saved for inputs of {', '.join(types)}")
        _Networks(fitting).build(network, named)
        names = itertools.takewhile(
            network.outputs.__contains__, map(result_name, itertools.count())
        )
        return [network.outputs.pop(name) for name in list(names)]


def bodies_in(network: Network) -> Iterator[tuple[str, Body]]:
    """Each body, with the name of its layer."""
    for layer in network.layers:
        if isinstance(layer.descriptor, DrivenDescriptor):
            fields = attrs.astuple(layer.descriptor, recurse=False)
            yield from ((layer.name, each) for each in fields if isinstance(each, Body))


def check_bodies(descriptor: DrivenDescriptor, input_count: int) -> None:
    """Raise ValueError if a file's branch or loop does not fit the bodies that it names."""
    if isinstance(descriptor, LoopDescriptor):
        bodies, results = [descriptor.body], 1 + len(descriptor.results)
        rows = len(descriptor.results) - descriptor.carried
        if rows != len(descriptor.rows) or descriptor.body.changing != 1 + descriptor.carried:
            raise ValueError("a loop and its body carry different numbers of values")
    elif isinstance(descriptor, IfDescriptor):
        bodies, results = [descriptor.then, descriptor.otherwise], len(descriptor.results)
    else:
        return
    for body in cast(list[SavedBody], bodies):
        # A branch's condition is no input of a body, and a loop's two limits become one number.
        fits = len(body.ports) == input_count - 1 + len(descriptor.sizes)
        for network in (each.network for each in body.recordings):
            given = {name for name in network.outputs if not is_reading_name(name)}
            fits &= given == set(map(result_name, range(results)))
        if not fits:
            raise ValueError(f"a body has other inputs or results than its {descriptor.kind}")


class BodyNetworks:
    """The networks of one body, which all the variants of the graph around it share.

    Attributes:
        refusal: Why the body could not be built for some inputs.
    """

    def __init__(self, name: str, body: Body) -> None:
        self.name, self.body, self.refusal = name, body, ""
        self.recordings: list[Recording] = []
        self._models, self._asked = BodyModels(body), set[Example]()
        self._trials = _MOST_TRIALS

    def add(self, inputs: Example, step: int, may_search: bool) -> list[Recording]:
        """Cover these inputs and perhaps those nearby, and return the networks that are new."""
        if inputs in self._asked:
            return []
        self._asked.add(inputs)
        names, model = self.body.input_names, self._models.admitting(inputs)
        shapes = {name: info.shape for name, info in zip(names, inputs, strict=True)}
        earlier = _taking(self.recordings, [each.dtype for each in inputs])
        if any(each.why_unfit(shapes, {}) is None for each in earlier):
            return []

        def trace(request: Request) -> Recording:
            self._trials -= 1
            return _trace(model, request)

        values = {names[0]: np.array(step, np.int64)} if self.body.changing else {}
        trials = min(max(self._trials, 0), MOST_TRIALS) * may_search
        try:
            found = covering_networks(model, [Request(shapes, values)], trace, earlier, trials)
        except ArmpyError as error:  # a run may never come to it
            self.refusal, found = self.refusal or str(error), []
        self.recordings += found
        return found

    def add_planned(self, planned: PlannedInputs) -> list[Recording]:
        """Cover what a session has made a plan for, if that may have been a plan of this body."""
        inputs, ports = planned.infos, self.body.ports
        if len(inputs) != len(ports) or any(
            port.widened(x.dtype, x.shape) != port for port, x in zip(ports, inputs, strict=True)
        ):
            return []
        shapes = {name: x.shape for name, x in zip(self.body.input_names, inputs, strict=True)}
        earlier = _taking(self.recordings, [each.dtype for each in inputs])
        if any(each.why_unfit(shapes, planned.observed) is None for each in earlier):
            return []
        try:
            found = _trace(self._models.admitting(inputs), Request(shapes, {}, planned.observed))
        except ArmpyError:  # it was another body's
            return []
        self.recordings.append(found)
        return [found]

    def copy(self, saved: SavedBody) -> list[Recording]:
        """Build a file's networks again, so that their weights stay compact."""
        if self.recordings:
            return []
        self.recordings = [Recording(UnfoldingNetwork.copy_of(x)) for x in saved.recordings]
        self.refusal = saved.refusal
        return self.recordings


class BodyRecorder:
    """Builds each body for the inputs that the networks around it give it, and for those nearby.

    Args:
        planned: What a session's plans were made for. A body also serves those that fit it.
    """

    def __init__(self, planned: Sequence[PlannedInputs] = ()) -> None:
        self._planned = planned
        #: The bodies that have yet to cover those.
        self._unplanned: deque[BodyNetworks] = deque()
        self.bodies: dict[Hashable, BodyNetworks] = {}
        #: Inputs that a body has yet to cover, with the number of the step that they are for.
        self._pending: deque[tuple[BodyNetworks, Example, int]] = deque()
        self._layers = 0

    def note(self, network: Network) -> None:
        """Let the network's bodies serve the inputs that they get in its example."""
        for name, body in bodies_in(network):
            if (identity := body.identity) not in self.bodies:
                self.bodies[identity] = BodyNetworks(name, body)
                self._unplanned += [] if isinstance(body, SavedBody) else [self.bodies[identity]]
            networks = self.bodies[identity]
            if isinstance(body, SavedBody):
                for each in networks.copy(body):
                    self.note(each.network)
                continue
            own = tuple(TensorInfo(each.likely, each.dtype) for each in body.ports)
            self._pending += [(networks, each, 0) for each in (own, *_resized_examples(body))]

    def finish(self) -> None:
        """Build what has been noted, and then what the session has planned besides."""
        self._build_pending()
        while self._unplanned:
            networks = self._unplanned.popleft()
            for planned in self._planned:
                for each in networks.add_planned(planned):
                    self.note(each.network)
            self._build_pending()

    def _build_pending(self) -> None:
        """Outer bodies come first, in case the layers run out."""
        while self._pending:
            networks, inputs, step = self._pending.popleft()
            may_search = self._layers < _MOST_LAYERS
            if not may_search and networks.recordings and not step:
                continue
            for each in networks.add(inputs, step, may_search):
                self._layers += 1 + len(each.network.layers)
                self.note(each.network)
                if networks.body.changing and step + 1 < _FOLLOWED_STEPS:
                    following = _next_inputs(networks.body, each.network)
                    self._pending.appendleft((networks, following, step + 1))


def _next_inputs(body: Body, step: Network) -> Example:
    """What a loop's next step gets."""
    tensors = [step.inputs[name] for name in body.input_names]
    tensors[1 : body.changing] = (step.outputs[result_name(at)] for at in range(1, body.changing))
    return tuple(TensorInfo(example(each.shape), each.dtype) for each in tensors)


def _taking(recordings: Sequence[Recording], types: list[DataType]) -> list[Recording]:
    """The networks whose inputs have these types, which their guards do not say."""
    return [x for x in recordings if types == [each.dtype for each in x.network.inputs.values()]]


def _resized_examples(body: Body) -> Iterator[Example]:
    """The example without its empty free axes, and for a branch also with other lengths.

    A branch may be meant for other sizes than its example's, as for another sample rate.
    """
    for likely in (None, *(() if body.changing else LIKELY_SIZES)):
        with contextlib.suppress(ArmpyError):
            yield tuple(_resized(port, likely) for port in body.ports)


def _resized(port: Port, likely: int | None) -> TensorInfo:
    def resized(size: int) -> int:
        return likely if likely and size > 1 else max(size, 1)

    pairs = zip(port.sizes, port.likely, strict=True)
    return TensorInfo([resized(y) if isinstance(x, str) else y for x, y in pairs], port.dtype)


def _trace(model: BodyModel, request: Request) -> Recording:
    network = UnfoldingNetwork()
    network.sizes.least_size = 0  # or else each combination of empty inputs would need a network
    model.trace(request, network)
    network.prune()
    return Recording(network)
