"""StableHLO's generator of random bits, whose state is a tensor of the model.

Both algorithms are from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3". They
turn a key and a counter into a block of bits, so each element is computed on its own.
"""

from __future__ import annotations

import numpy as np
from tflite import RngAlgorithm

from armpy.errors import UnsupportedError
from armpy.expressions import Symbol, call, trace
from armpy.formats.common.arguments import require
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.layers import ElementwiseDescriptor
from armpy.network import Tensor
from armpy.tensor import DataType

_THREEFRY_PARITY = 0x1BD11BDA
_THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PHILOX_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def _halves(word: Symbol) -> tuple[Symbol, Symbol]:
    return word.cast("uint32"), (word >> 32).cast("uint32")


def _joined(low: Symbol, high: Symbol) -> Symbol:
    return low.cast("uint64") | (high.cast("uint64") << 32)


def _threefry(key: Symbol, counter: Symbol, _: Symbol, *, index: Symbol) -> Symbol:
    """Threefry-2x32 with 20 rounds. A block is one 64-bit word."""
    low, high = _halves(key)
    keys = (low, high, low ^ high ^ _THREEFRY_PARITY)
    a, b = _halves(counter + index)
    a, b = a + low, b + high
    for group in range(1, 6):
        for distance in _THREEFRY_ROTATIONS[(group - 1) % 2]:
            a += b
            b = ((b << distance) | (b >> (32 - distance))) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return _joined(a, b)


def _philox(key: Symbol, counter: Symbol, upper: Symbol, *, index: Symbol) -> Symbol:
    """Philox-4x32 with 10 rounds. A block is two 64-bit words, and `upper` ends its counter."""
    (a, b), (c, d), (low, high) = _halves(counter + (index >> 1)), _halves(upper), _halves(key)
    for _ in range(10):
        first_low, first_high = _halves(a.cast("uint64") * _PHILOX_MULTIPLIERS[0])
        second_low, second_high = _halves(c.cast("uint64") * _PHILOX_MULTIPLIERS[1])
        a, b, c, d = second_high ^ b ^ low, second_low, first_high ^ d ^ high, first_low
        low, high = low + _PHILOX_KEY_STEPS[0], high + _PHILOX_KEY_STEPS[1]
    return call("where", index & 1, _joined(c, d), _joined(a, b))


#: Each algorithm's formula, the bytes in its block, and the lengths that its state may have.
_ALGORITHMS = {
    RngAlgorithm.DEFAULT: (_philox, 16, (2, 3)),
    RngAlgorithm.PHILOX: (_philox, 16, (2, 3)),
    RngAlgorithm.THREEFRY: (_threefry, 8, (2,)),
}


@operator("STABLEHLO_RNG_BIT_GENERATOR")
def rng_bit_generator(
    node: Node, state: Tensor, *, algorithm: int = RngAlgorithm.DEFAULT
) -> list[Tensor]:
    """The state is a key and a counter. The outputs are the next state and the bits."""
    if algorithm not in _ALGORITHMS:
        raise UnsupportedError(f"it has no algorithm {algorithm}")
    formula, block_bytes, lengths = _ALGORITHMS[algorithm]
    fits = state.dtype is DataType.UINT64 and state.rank == 1 and state.size in lengths
    require(fits, f"{state.info} is not a state of this algorithm")
    output = node.record.outputs[-1].info
    require(output.dtype.is_integer and output.dtype.itemsize >= 4, f"it cannot give {output}")
    layer = ElementwiseDescriptor(trace(formula, 3), (-(-output.nbytes // 8),))
    words = state[0].apply(layer, state[1], state[2 % state.size])
    advance = np.array([0, -(-output.nbytes // block_bytes), 0][: state.size], np.uint64)
    return [state + advance, words.bitcast(output.dtype)[: output.size].reshape(*output.shape)]
