"""Applies a local rule to every layer of a network, in one sweep."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from armpy.network.descriptor import Descriptor
from armpy.network.graph import Layer, Network, Tensor


class Uses:
    """Tells a rule of `rewrite` how often each tensor is read, by layers or as an output."""

    def __init__(self, outputs: Iterable[Tensor]) -> None:
        self._counts: dict[Tensor, int] = {}
        #: For each layer, how often any of its outputs is read.
        self._totals: dict[Layer | None, int] = {}
        self._positions: dict[Layer | None, int] = {}
        for tensor in outputs:
            self._change(tensor, 1)

    def __getitem__(self, tensor: Tensor) -> int:
        return self._counts.get(tensor, 0)

    def is_live(self, layer: Layer) -> bool:
        return bool(self._totals.get(layer))

    def sole_producer(
        self, tensor: Tensor, kind: type[Descriptor] | tuple[type[Descriptor], ...] = Descriptor
    ) -> Layer | None:
        """Find the layer that makes a tensor, if nothing but the asking layer reads that tensor.

        Such a layer can be merged into its reader, and then disappears.

        Args:
            tensor: An input of the layer that is being rewritten.
            kind: The descriptor class that the producer must have, or a tuple of classes.

        Returns:
            The layer, or None if there is none of this kind or the tensor is read more than once.
        """
        return tensor.made_by(kind) if self[tensor] == 1 else None

    def age(self, tensor: Tensor) -> int:
        """A sort key that puts the most recently computed tensor first."""
        return -self._positions.get(tensor.producer, -1)

    def note_order(self, layers: Sequence[Layer]) -> None:
        for position in range(len(self._positions), len(layers)):
            self._positions[layers[position]] = position

    def replace_input(self, layer: Layer, position: int, tensor: Tensor) -> None:
        self._change(tensor, 1)
        self._change(layer.inputs[position], -1)
        layer.inputs[position] = tensor

    def move(self, old: Tensor, new: Tensor) -> None:
        """Hand the readers of `old` over to `new`."""
        count = self[old]
        self._change(new, count)
        self._change(old, -count)

    def _change(self, tensor: Tensor, amount: int) -> None:
        """Change a tensor's count. A layer's inputs count as read only while its outputs are."""
        counts, totals, pending = self._counts, self._totals, [(tensor, amount)]
        while pending:
            tensor, amount = pending.pop()
            layer = tensor.producer
            counts[tensor] = counts.get(tensor, 0) + amount
            before = totals.get(layer, 0)
            totals[layer] = before + amount
            if layer and amount and not (before and before + amount):
                pending += [(each, -1 if before else 1) for each in layer.inputs]


#: Builds tensors to replace a layer's outputs, or returns None to keep the layer. It sees the
#: layer's producers as they are after their own rewriting. Layers that it adds but does not use are
#: dropped.
Rule = Callable[[Layer, Uses], Sequence[Tensor] | None]


def rewrite(network: Network, rule: Rule) -> None:
    """Offer each layer to a rule, in order, and drop the layers that are left unused.

    Args:
        network: The network, which is changed in place.
        rule: A function of a `Layer` and the `Uses`. It returns a tensor to replace each of the
            layer's outputs, with the same shape and type, or None to keep the layer.

    Examples:
        >>> from armpy.network import rewrite
        >>> def cancel_reversals(layer, uses):
        ...     first = uses.sole_producer(layer.inputs[0], armpy.layers.ReverseDescriptor)
        ...     return first.inputs if first and first.descriptor == layer.descriptor else None
        >>> network, reverse = armpy.Network(), armpy.layers.ReverseDescriptor((0,))
        >>> x = network.add_input("x", armpy.TensorInfo((3,)))
        >>> network.add_output("y", x.apply(reverse).apply(reverse))
        >>> rewrite(network, cancel_reversals)
        >>> network.outputs["y"] is x
        True
    """
    uses = Uses(network.outputs.values())
    replaced: dict[Tensor, Tensor] = {}
    layers, network.layers = network.layers, []
    for layer in layers:
        if not uses.is_live(layer):
            continue
        layer.inputs = [replaced.get(tensor, tensor) for tensor in layer.inputs]
        network.layers.append(layer)
        uses.note_order(network.layers)
        with network.named(layer.name, layer.placement):
            results = rule(layer, uses)
            if results is None:
                continue
            for old, result in zip(layer.outputs, results, strict=True):
                assert (old.shape, old.dtype) == (result.shape, result.dtype), layer.name
                replaced[old] = result.labelled(old.info.quantization)
        for old in layer.outputs:
            uses.move(old, replaced[old])
    network.outputs = {name: replaced.get(each, each) for name, each in network.outputs.items()}
    network.layers = [layer for layer in network.layers if uses.is_live(layer)]
