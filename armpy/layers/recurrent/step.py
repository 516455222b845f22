"""The layers of a recurrence's step, and the forms that they may take."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence

import attrs

from armpy.layers.movement.split import SplitDescriptor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.elementwise import ElementwiseDescriptor
from armpy.network.primitives.gather import GatherDescriptor
from armpy.network.primitives.matmul import BatchMatMulDescriptor
from armpy.network.primitives.reduce import ReduceDescriptor
from armpy.tensor import DataType

_KINDS = (
    BatchMatMulDescriptor,
    ElementwiseDescriptor,
    GatherDescriptor,
    ReduceDescriptor,
    SplitDescriptor,
)


def _to_numbers(numbers: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, numbers))


@attrs.frozen
class StepLayer:
    """One layer in the step of a `RecurrenceDescriptor`.

    A step computes *rows*: values of the shape (directions, batch, width). The sequence's slice and
    the states are rows too. It may hold these layers:

    - Elementwise, without an index, of one or more rows and of weights (directions, 1, width).
    - BatchMatMul in its basic form, of a row and weights (directions, depth, width). Both are
      floats, or both are 8-bit integers with `zero_points`.
    - Split, of a row along its last axis.
    - Gather, in which a row of int16 indexes weights of the shape (65536,).
    - Reduce in its basic form, with `keep_dims`, along the last axis of a row. A row of width 1 may
      also be reduced along the batch.

    Attributes:
        layer: The layer's descriptor.
        inputs: The numbers of the values that it reads.
    """

    layer: Descriptor
    inputs: tuple[int, ...] = attrs.field(converter=_to_numbers)

    @property
    def output_count(self) -> int:
        return len(self.layer.sizes) if isinstance(self.layer, SplitDescriptor) else 1


def step_problem(
    step: Sequence[StepLayer], updates: Sequence[int], infos: Infos, weights: range
) -> str | None:
    """Why a recurrence cannot have this step, or None.

    `infos` describes each of its values, and `weights` holds the numbers of those that are weights.
    """
    number, computed = weights.stop, set()
    for each in step:
        inputs = [infos[at] for at in each.inputs]
        outputs = infos[number : number + each.output_count]
        are_weights = [at in weights for at in each.inputs]
        if not (
            type(each.layer) in _KINDS
            and min(each.inputs, default=-1) >= 0
            and _has_step_form(each.layer, inputs, are_weights)
            and (each.layer.is_basic(inputs, outputs) or not all(x.size for x in inputs))
            and all(y.shape[:-1] in (infos[0].shape[:2], (infos[0].shape[0], 1)) for y in outputs)
        ):
            found = ", ".join(map(str, inputs))
            return f"a step cannot hold this form of {each.layer.kind}, on {found}"
        if not isinstance(each.layer, SplitDescriptor):
            computed.add(number)
        number += each.output_count
    for state, update in enumerate(updates, 1):
        if update not in computed:
            return f"value {update} cannot update a state, since no layer of the step computes it"
        if infos[update] != infos[state]:
            return f"a state of {infos[state]} cannot be updated with {infos[update]}"
    return None


def _has_step_form(layer: Descriptor, inputs: Infos, are_weights: list[bool]) -> bool:
    first = inputs[0]
    match layer, are_weights:
        case ElementwiseDescriptor(), _:
            weights = [x for x, is_weight in zip(inputs, are_weights, strict=True) if is_weight]
            are_vectors = all(x.rank == 3 and x.shape[1] == 1 for x in weights)
            is_plain = not (layer.expression.uses_index or layer.shape)
            return are_vectors and is_plain and not all(are_weights)
        case BatchMatMulDescriptor(), [False, True]:
            are_bytes = all(x.dtype.itemsize == 1 for x in inputs)
            return inputs[1].rank == 3 and (
                are_bytes if layer.zero_points else first.dtype.is_float
            )
        case SplitDescriptor(), [False]:
            return layer.axis in (2, -1)
        case GatherDescriptor(), [True, False]:
            return first.shape == (2**16,) and inputs[1].dtype is DataType.INT16
        case ReduceDescriptor(), [False]:
            axes = layer.axes_of(layer.axes, first.rank)
            is_one_per_sample = first.shape[1] > 1 and first.shape[2] == 1
            return layer.keep_dims and (axes == (2,) or (axes == (1,) and is_one_per_sample))
    return False
