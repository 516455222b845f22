"""Joins a depthwise convolution to its neighbours, so that they run a band of lines at a time.

The widest images of a MobileNet are those on either side of its depthwise convolutions. Whole, they
would leave the core's cache between the layer that writes them and the one that reads them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from armpy import Descriptor, Network, Tensor, TensorInfo
from armpy.layers.sliding_window import window_span
from armpy.network import Layer, Uses, rewrite
from armpy.sizes import holds_sizes, same
from armpy_opencl.device.device import Device
from armpy_opencl.schedule.descriptors import (
    SlidingDepthwiseDescriptor,
    TiledConvolutionDescriptor,
)

#: The family of the kernel.
BANDS = "banded convolution"
#: The room that a task has for its bands, on the stack.
SCRATCH_BYTES = 768 << 10
#: A smaller image mostly stays in the cores' caches anyway.
_LEAST_IMAGE_BYTES = 1 << 20
#: Tasks take whole lines, so an image needs room for this many bands to keep many cores busy.
_LEAST_BANDS = 24
#: Neighbouring tasks both compute the lines that their windows share. The image needs this many
#: lines for each such line.
_LINES_PER_SHARED = 96


@attrs.frozen
class Part:
    """One of the joined layers."""

    #: A TiledConvolutionDescriptor or a SlidingDepthwiseDescriptor.
    descriptor: Any
    input: TensorInfo
    output: TensorInfo
    #: How many other inputs it has: its weights, and its epilogue's operands.
    more_inputs: int

    @classmethod
    def of(cls, layer: Layer) -> Part:
        x, *others = layer.inputs
        return cls(layer.descriptor, x.info, layer.outputs[0].info, len(others))


@attrs.frozen
class BandsDescriptor(Descriptor):
    """A depthwise convolution with the convolution `before` it, the one `after` it, or both.

    The inputs are the first part's image, and then each part's other inputs. A band is some lines
    of the depthwise convolution's output.
    """

    input_counts = (3, None)

    depthwise: Part
    before: Part | None = None
    after: Part | None = None

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        return [(self.after or self.depthwise).output]

    @property
    def least_lines(self) -> int:
        """The height of the thinnest band that the depthwise kernel's tiles fill."""
        layer = self.depthwise.descriptor
        return layer.tile_lines * layer.without_dilation(0)[1]

    def input_lines(self, lines: int) -> int:
        """How many lines a band of this height reads."""
        layer = self.depthwise.descriptor
        span = window_span(layer.window[0], layer.geometry.dilation[0])
        return (lines - 1) * layer.geometry.stride[0] + span

    @property
    def shared_lines(self) -> int:
        """How many of the lines that `before` computes are read by both of two bands."""
        return max(self.input_lines(0), 0) if self.before else 0

    def scratch_bytes(self, lines: int) -> tuple[int, int]:
        """The room that a band of this height needs for its input, and for itself."""
        return (
            _room(self.depthwise.input, self.input_lines(lines)) if self.before else 0,
            _room(self.depthwise.output, lines) if self.after else 0,
        )


def can_run_bands(device: Device) -> bool:
    """The parts get the stack's address as global memory, which only the host's processor takes."""
    return device.schedule == "cpu" and device.target.runs_on_host


def join_bands(network: Network, trusts: Callable[[str], bool]) -> None:
    """Join the layers for which that pays. `trusts` tells whether a family may be used."""

    def joined(bands: BandsDescriptor, first: Layer, last: Layer) -> list[Tensor] | None:
        if not (_pays(bands) and trusts(BANDS)):
            return None
        return [first.inputs[0].apply(bands, *first.inputs[1:], *last.inputs[1:])]

    def join_before(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
        if isinstance(layer.descriptor, SlidingDepthwiseDescriptor) and (
            first := uses.sole_producer(layer.inputs[0], TiledConvolutionDescriptor)
        ):
            return joined(BandsDescriptor(Part.of(layer), before=Part.of(first)), first, layer)
        return None

    def join_after(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
        if not _is_pointwise(layer):
            return None
        if first := uses.sole_producer(layer.inputs[0], SlidingDepthwiseDescriptor):
            return joined(BandsDescriptor(Part.of(first), after=Part.of(layer)), first, layer)
        first = uses.sole_producer(layer.inputs[0])
        if first and isinstance(bands := first.descriptor, BandsDescriptor) and not bands.after:
            return joined(attrs.evolve(bands, after=Part.of(layer)), first, layer)
        return None

    if any(isinstance(layer.descriptor, SlidingDepthwiseDescriptor) for layer in network.layers):
        rewrite(network, join_before)
        rewrite(network, join_after)


def _pays(bands: BandsDescriptor) -> bool:
    """The number of cores has no say, so that one plan and one program serve any number."""
    x, y = bands.depthwise.input, bands.depthwise.output
    if holds_sizes((x.shape[1:], y.shape[1:], bands.depthwise.descriptor.geometry)):
        return False
    largest = x if bands.before else y
    return (
        _room(largest, largest.shape[1]) >= _LEAST_IMAGE_BYTES
        and y.shape[1] >= _LEAST_BANDS * bands.least_lines
        and x.shape[1] >= _LINES_PER_SHARED * bands.shared_lines
        and sum(bands.scratch_bytes(bands.least_lines)) <= SCRATCH_BYTES
    )


def _room(image: TensorInfo, lines: int) -> int:
    """In whole cache lines, with the 256 bytes that a kernel may read past the end."""
    nbytes = lines * math.prod(image.shape[2:]) * image.dtype.itemsize
    return nbytes + -nbytes % 64 + 256


def _is_pointwise(layer: Layer) -> bool:
    """Whether it is a convolution in which each pixel reads only its own."""
    convolution = layer.descriptor
    return (
        isinstance(convolution, TiledConvolutionDescriptor)
        and convolution.window == convolution.geometry.stride == (1, 1)
        and same(layer.inputs[0].shape[:3], convolution.sums.shape[:3])
    )
