"""Keeps saved weights small.

An importer often widens stored weights, as from int8 to float32, and constant folding keeps only
the result. A file holds the narrow weights and the layers that widen them instead. Elements that
need only 2 or 4 bits are packed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy import layers
from armpy.backend.single_layer import fold_layer
from armpy.formats.common.packed_integers import pack
from armpy.network import Layer, Network, Tensor
from armpy.network.recording import Recording
from armpy.tensor import Array, DataType

#: Layers that convert or move values, and so are quick to fold again when the file is loaded.
_QUICK = (
    layers.BitcastDescriptor,
    layers.CastDescriptor,
    layers.ConcatDescriptor,
    layers.DequantizeDescriptor,
    layers.ElementwiseDescriptor,
    layers.RepeatDescriptor,
    layers.ReshapeDescriptor,
    layers.SliceDescriptor,
    layers.TransposeDescriptor,
)
#: About what a layer costs in the manifest. It is saved only if it spares more bytes than this.
_LAYER_BYTES = 512


def can_pack(dtype: DataType) -> bool:
    return dtype.bits in (2, 4) or dtype in (DataType.INT8, DataType.UINT8)


def stored_form(values: Array, dtype: DataType) -> tuple[bytes, int]:
    """The block for a constant, and the bits that it packs each element into, or else 0."""
    bits = _bits_needed(values, dtype) if can_pack(dtype) and values.size > 1 else 0
    if bits:
        return pack(values.reshape(-1).view(np.uint8), bits).tobytes(), bits
    size = dtype.itemsize
    return values.view(f"=u{size}").astype(f"<u{size}", copy=False).tobytes(), 0


def _bits_needed(values: Array, dtype: DataType) -> int:
    """The values decide, since an importer may have widened a narrow type to 8 bits."""
    if dtype.is_storage_only:
        return dtype.bits
    least, most = int(values.min()), int(values.max())
    for bits in (2, 4):
        lowest = 0 if dtype.is_unsigned else -(2 ** (bits - 1))
        if lowest <= least and most < lowest + 2**bits:
            return bits
    return 0


class UnfoldingNetwork(Network):
    """Folds constants as usual, but remembers layers that take less room than their results."""

    def __init__(self) -> None:
        super().__init__(fold_layer)
        # A file cannot import the other branch later. Each level may double the time of an import.
        self.open_branch_levels = 5
        self._folded: dict[Tensor, Layer] = {}
        self._saved_bytes: dict[Tensor, int] = {}

    @classmethod
    def copy_of(cls, recording: Recording) -> UnfoldingNetwork:
        network = cls()
        recording.copy_into(network)
        network.prune()
        return network

    def add_layer(
        self, descriptor: layers.Descriptor, *inputs: Any, **options: Any
    ) -> list[Tensor]:
        tensors = [self.to_tensor(each) for each in inputs]
        return self._noted(descriptor, tensors, super().add_layer(descriptor, *tensors, **options))

    def repeat_layer(self, layer: Layer, inputs: Sequence[Tensor], *resize: Any) -> list[Tensor]:
        results = super().repeat_layer(layer, inputs, *resize)
        return self._noted(layer.descriptor, list(inputs), results)

    def _noted(
        self, descriptor: layers.Descriptor, inputs: list[Tensor], outputs: list[Tensor]
    ) -> list[Tensor]:
        if type(descriptor) in _QUICK and outputs[0].constant:
            [result] = outputs
            size = _LAYER_BYTES + sum(self._saved_bytes.get(x, x.info.nbytes) for x in set(inputs))
            if size < result.info.nbytes:
                self._saved_bytes[result] = size
                self._folded[result] = Layer(descriptor, inputs, [result], descriptor.kind)
        return outputs

    def unfolded_layers(self) -> list[Layer]:
        """The remembered layers whose results the network reads, in the order of running."""
        needed = {*self.outputs.values(), *(x for layer in self.layers for x in layer.inputs)}
        found = []
        for result, layer in reversed(self._folded.items()):
            if result in needed:
                found.append(layer)
                needed.update(layer.inputs)
        return found[::-1]
