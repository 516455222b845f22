"""A saved file as a model, which admits the inputs that it was saved for."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import attrs
import numpy as np

from armpy.errors import InputError, InvalidLayerError, ModelError, UnsupportedError
from armpy.formats.model import DECIDING_INPUT_SIZE, Model, NetworkModel, Request
from armpy.formats.saved.container import Block, Reader
from armpy.formats.saved.encoding import decoder
from armpy.formats.saved.records import Manifest, NetworkRecord
from armpy.layers import Descriptor
from armpy.network import Constant, Network, Tensor
from armpy.tensor import Array, Shape, TensorInfo

_LISTED_NETWORKS = 8


@attrs.frozen
class _Variant:
    shapes: dict[str, Shape]
    values: dict[str, Array]
    model: NetworkModel


class SavedModel(Model):
    def __init__(self, content: bytes) -> None:
        self._content, self._reader = content, Reader(content)
        self._constants: dict[tuple[Block, TensorInfo], Constant] = {}
        decode = decoder(self._reader)
        try:
            manifest = decode(self._reader.manifest(), Manifest)
            descriptors = dict(enumerate(decode(manifest.descriptors, list[Descriptor])))
            self._variants = [self._variant(manifest, descriptors, x) for x in manifest.networks]
        except UnsupportedError as error:
            raise ModelError(str(error)) from None
        except MemoryError:
            raise
        except Exception as error:  # a manifest can be wrong in any way that JSON allows
            raise ModelError(
                f"the file's manifest is invalid, or a newer release wrote it: {error!r:.300}"
            ) from error
        self.inputs, self.outputs = manifest.inputs, manifest.outputs
        self.optional_inputs, self.input_aliases = manifest.optional_inputs, manifest.input_aliases
        self.saved_requests = [Request(each.shapes, each.values) for each in self._variants]

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return type(self), (self._content,)

    def build(self, network: Network, inputs: Mapping[str, Tensor]) -> None:
        shapes = {name: tensor.shape for name, tensor in inputs.items()}
        for variant in self._variants:
            if variant.shapes == shapes and all(
                inputs[name].value.tobytes() == value.tobytes()
                for name, value in variant.values.items()
            ):
                variant.model.build(network, {name: inputs[name] for name in variant.model.inputs})
                return
        fixed = {name for variant in self._variants for name in variant.values}
        small = [name for name, tensor in inputs.items() if tensor.size <= DECIDING_INPUT_SIZE]
        wanted = _describe(shapes, {name: inputs[name].value for name in small if name in fixed})
        held = [_describe(each.shapes, each.values) for each in self._variants]
        if len(held) > _LISTED_NETWORKS:
            held[_LISTED_NETWORKS:] = [f"{len(held) - _LISTED_NETWORKS} more"]
        raise InputError(
            f"the model was not saved for {wanted}, only for {'; '.join(held)}. "
            "Convert the original model again with these shapes and values too"
        )

    def _variant(
        self, manifest: Manifest, descriptors: dict[int, Descriptor], record: NetworkRecord
    ) -> _Variant:
        network = Network()
        infos = {at: manifest.infos[each.info] for at, each in enumerate(record.tensors)}
        tensors = {
            at: network.share_constant(self._constant(each.data, infos[at]), infos[at])
            for at, each in enumerate(record.tensors)
            if each.data
        }
        specs = manifest.inputs | manifest.optional_inputs
        for name, at in (record.inputs | record.fixed_inputs).items():
            if specs[name].dtype is not infos[at].dtype:
                raise InvalidLayerError(f"input {name!r} is {specs[name]} and also {infos[at]}")
        for name, at in record.inputs.items():
            tensors[at] = network.add_input(name, infos[at])
        for name, at in record.states.items():
            tensors[at] = network.add_state(name, tensors[at].value, infos[at].quantization)
        for layer in record.layers:
            results = network.add_layer(
                descriptors[layer.descriptor],
                *(tensors[at] for at in layer.inputs),
                outputs=[infos[at] for at in layer.outputs],
                name=layer.name,
            )
            tensors.update(zip(layer.outputs, results, strict=True))
        for name, at in record.outputs.items():
            network.add_output(name, tensors[at])
        values = {name: tensors[at].value for name, at in record.fixed_inputs.items()}
        return _Variant(manifest.shapes_of(record), values, NetworkModel(network))

    def _constant(self, block: Block, info: TensorInfo) -> Constant:
        if (block, info) not in self._constants:
            data = self._reader.block(block)
            if len(data) != info.nbytes:
                raise InvalidLayerError(f"{info} takes {info.nbytes} bytes, not {len(data)}")
            size = info.dtype.itemsize
            words = np.frombuffer(data, f"<u{size}").astype(f"=u{size}", copy=False)
            value = words.view(info.dtype.numpy).reshape(info.shape)
            # The file's checksum vouches for the content, which saves hashing it again.
            recipe = functools.partial(repr, (self._reader.checksum, block, info.dtype, info.shape))
            self._constants[block, info] = Constant(value.view, recipe=recipe)
        return self._constants[block, info]


def _describe(shapes: Mapping[str, Shape], values: Mapping[str, Array]) -> str:
    return " and ".join(
        f"{name!r} = {values[name].tolist()}" if name in values else f"{name!r} of shape {shape}"
        for name, shape in shapes.items()
    )
