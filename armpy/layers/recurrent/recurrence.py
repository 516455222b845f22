"""The layer that repeats a step along a sequence. Every LSTM, GRU and RNN becomes one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from armpy.expressions import Symbol, call
from armpy.layers.movement.broadcast import BroadcastDescriptor
from armpy.layers.movement.concat import ConcatDescriptor, StackDescriptor
from armpy.layers.recurrent.step import StepLayer, step_problem
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.matmul import BatchMatMulDescriptor
from armpy.sizes import same
from armpy.tensor import DataType, TensorInfo

_Value = TypeVar("_Value")
#: Computes one layer of the step: it takes the descriptor and the inputs, and gives the outputs.
LayerFunction = Callable[[Any, list[_Value]], Sequence[_Value]]

#: A longer sequence is not unrolled, and so needs a backend that runs the layer whole.
MOST_UNROLLED_STEPS = 10_000
#: A step suits any batch, so it is traced and checked for this one.
STAND_IN_BATCH = 2


@attrs.frozen
class RecurrenceDescriptor(Descriptor):
    """Carries states along a sequence of any length, in one or more directions at once.

    The inputs are:

    - The sequence (steps, batch, directions, width).
    - Each initial state (directions, batch, width). With a batch of 1, it serves every sample.
    - Any weights that the step reads.
    - The lengths (batch,) as int32, if `lengths_enabled`.

    The outputs are each state's last value (directions, batch, width), and then the first state
    after every step (steps, directions, batch, width). No tensor is quantised.

    The step is a short list of layers, which name their inputs by number. Value 0 is the sequence's
    slice for this step, with the shape (directions, batch, width). The states follow, then the
    weights, and then each layer's outputs in turn. `StepLayer` lists the layers that a step may
    hold.

    A backend that declines this layer gets a copy of the step for each place in the sequence, up to
    10,000 of them.

    Attributes:
        step: The layers that compute the next states.
        updates: For each state, the number of its next value. That must be the output of a layer
            other than Split.
        reverse: For each direction, whether it goes from the last step to the first. Each output
            stays at its input's step.
        lengths_enabled: Take the length of each sample as the last input. Past its length, a sample
            keeps its states.
        padding: What the last output holds past a sample's length.

    Raises:
        InvalidLayerError: If the inputs do not have these shapes, the step reads a value that does
            not exist yet or holds another kind of layer, or a next value differs from its state in
            shape or type.

    Examples:
        >>> decay = armpy.layers.ElementwiseDescriptor(lambda x, state: state / 2 + x)
        >>> step = [armpy.layers.StepLayer(decay, inputs=(0, 1))]
        >>> layer = armpy.layers.RecurrenceDescriptor(step, updates=(2,))
        >>> x, state = np.float32([8, 0, 1]).reshape(3, 1, 1, 1), np.zeros((1, 1, 1), np.float32)
        >>> last, history = armpy.run_layer(layer, x, state, backend="CpuRef")
        >>> history.ravel().tolist()
        [8.0, 4.0, 3.0]
    """

    input_counts = (2, None)

    step: tuple[StepLayer, ...]
    updates: tuple[int, ...]
    reverse: tuple[bool, ...] = (False,)
    lengths_enabled: bool = False
    padding: int = 0

    def validate(self) -> None:
        if not (self.updates and self.reverse):
            raise self.error("it needs at least one state and one direction")

    def split_inputs(
        self, inputs: Sequence[_Value]
    ) -> tuple[_Value, Sequence[_Value], Sequence[_Value], _Value | None]:
        """The sequence, the states, the weights and the lengths."""
        count, end = len(self.updates), len(inputs) - self.lengths_enabled
        if end <= count:
            raise self.error(f"it takes at least {1 + count + self.lengths_enabled} inputs")
        lengths = inputs[-1] if self.lengths_enabled else None
        return inputs[0], inputs[1 : 1 + count], inputs[1 + count : end], lengths

    def step_values(self, given: Sequence[_Value], compute: LayerFunction[_Value]) -> list[_Value]:
        """Every value of one step by its number, from the slice, the states and the weights."""
        values = list(given)
        for each in self.step:
            values += compute(each.layer, [values[number] for number in each.inputs])
        return values

    def step_infos(self, inputs: Infos, batch: int = STAND_IN_BATCH) -> list[TensorInfo]:
        """The shape and type of every value of the step."""
        sequence, states, weights, _ = self.split_inputs(inputs)
        rows = [
            TensorInfo((len(self.reverse), batch, each.shape[-1]), each.dtype)
            for each in (sequence, *states)
        ]
        try:
            return self.step_values([*rows, *weights], Descriptor.resolve_outputs)
        except IndexError:
            raise self.error("a layer of the step reads a value that does not exist yet") from None

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        sequence, states, _, lengths = self.split_inputs(inputs)
        directions = len(self.reverse)
        if any(each.quantization for each in inputs):
            raise self.error("it takes no quantised tensor")
        if sequence.rank != 4 or sequence.shape[2] != directions:
            wanted = f"(steps, batch, {directions}, width)"
            raise self.error(f"the sequence must have shape {wanted}, not {sequence.shape}")
        steps, batch = sequence.shape[:2]
        for each in states:
            fits = each.rank == 3 and each.shape[0] == directions
            if not (fits and (same(each.shape[1], 1) or each.shape[1] in (batch, 1))):
                wanted = f"({directions}, {batch}, width)"
                raise self.error(f"a state must have shape {wanted}, not {each.shape}")
        if lengths is not None and (lengths.shape, lengths.dtype) != ((batch,), DataType.INT32):
            raise self.error(f"the lengths must be int32[{batch}], not {lengths}")
        if not states[0].dtype.limits[0] <= self.padding <= states[0].dtype.limits[1]:
            raise self.error(f"the padding {self.padding} is out of range for {states[0].dtype}")
        self.check_step(inputs)
        finals = [TensorInfo((directions, batch, each.shape[2]), each.dtype) for each in states]
        return [*finals, TensorInfo((steps, *finals[0].shape), finals[0].dtype)]

    def check_step(self, inputs: Infos) -> None:
        """Raise unless the step is one that every backend's kernel can loop over."""
        _, states, weights, _ = self.split_inputs(inputs)
        first_weight = 1 + len(states)
        weight_numbers = range(first_weight, first_weight + len(weights))
        infos = self.step_infos(inputs)
        if problem := step_problem(self.step, self.updates, infos, weight_numbers):
            raise self.error(problem)

    def multiply_adds(self, inputs: Infos) -> int:
        """The work of the step's products, over the whole sequence."""
        steps, batch, directions, _ = inputs[0].shape
        matrices = (
            inputs[each.inputs[1]].shape
            for each in self.step
            if isinstance(each.layer, BatchMatMulDescriptor)
        )
        return steps * batch * directions * sum(depth * width for _, depth, width in matrices)

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        """In the basic form, no input and no value of the step is empty."""
        return all(size for each in (*inputs, *self.step_infos(inputs)) for size in each.shape)

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        sequence, states, weights, lengths = self.split_inputs(inputs)
        network, steps = sequence.network, sequence.shape[0]
        if steps > MOST_UNROLLED_STEPS:
            return None
        states = [
            state if same(state.shape, info.shape) else state.apply(BroadcastDescriptor(info.shape))
            for state, info in zip(states, outputs, strict=False)
        ]
        if not steps:
            return [*states, network.fill(outputs[-1], 0)]
        if len(self.reverse) == 1:  # this spares a copy
            sequence = sequence.reshape(steps, 1, sequence.shape[1], sequence.shape[3])
        else:
            sequence = sequence.transpose(0, 2, 1, 3)
        slices, history = self._in_walking_order(sequence), []
        if lengths is not None:
            places = np.arange(steps, dtype=np.int32)[:, None, None, None]
            places = np.where(np.reshape(self.reverse, (-1, 1, 1)), places[::-1], places)
            live = places < lengths.along(2, 4)
        for at in range(steps):
            values = self.step_values(
                [slices[at], *states, *weights], lambda layer, xs: network.add_layer(layer, *xs)
            )
            updated = [values[number] for number in self.updates]
            if lengths is not None:
                keep = live[at]
                updated = [keep.map(_chosen, *pair) for pair in zip(updated, states, strict=True)]
            states = updated
            history.append(states[0])
        first, *others = history
        result = first.apply(StackDescriptor(0), *others) if others else first[None]
        if lengths is not None:
            result = live.map(lambda keep, value: _chosen(keep, value, self.padding), result)
        return [*states, self._in_walking_order(result)]

    def _in_walking_order(self, x: Tensor) -> Tensor:
        """Reverse the steps (axis 0) of the directions (axis 1) that go backwards."""
        if not any(self.reverse) or x.shape[0] == 1:
            return x
        first, *others = (
            x[:: -1 if backwards else 1, at : at + 1] for at, backwards in enumerate(self.reverse)
        )
        return first.apply(ConcatDescriptor(1), *others) if others else first


def _chosen(condition: Symbol, yes: Symbol, no: Symbol | int) -> Symbol:
    return call("where", condition, yes, no)
