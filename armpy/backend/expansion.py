"""Runs a layer as the simpler layers that it expands to."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from armpy.backend.contract import IBackend
from armpy.backend.handles import ITensorHandle
from armpy.backend.workload import IWorkload, QueueDescriptor, WorkloadInfo
from armpy.layers import Descriptor, ReshapeDescriptor
from armpy.network import Network, Tensor
from armpy.sizes import holds_sizes
from armpy.tensor import TensorInfo

Expansion = Callable[[Sequence[Tensor], Sequence[TensorInfo]], Sequence[Tensor] | None]


def expand_layer(
    descriptor: Descriptor,
    network: Network,
    inputs: Sequence[Tensor],
    outputs: Sequence[TensorInfo],
) -> Sequence[Tensor] | None:
    """The layer's expansion. A layer without inputs has no tensor to lead it to the network."""
    return descriptor.expand(inputs, outputs) if inputs else descriptor.generate(network, outputs)


def expansion_network(
    descriptor: Descriptor, info: WorkloadInfo, expand: Expansion | None = None
) -> Network | None:
    """A layer's expansion as a network, with inputs and outputs in the layer's order."""
    network = Network()
    network.unpin()
    inputs = [network.add_input(str(i), each) for i, each in enumerate(info.inputs)]
    if expand:
        results = expand(inputs, info.outputs)
    else:
        results = expand_layer(descriptor, network, inputs, info.outputs)
    if results is None:
        return None
    for position, (result, output) in enumerate(zip(results, info.outputs, strict=True)):
        assert (result.shape, result.dtype) == (output.shape, output.dtype), descriptor
        if result.producer is None or result in set(network.outputs.values()):
            result = result.apply(ReshapeDescriptor(result.shape))
        network.add_output(str(position), result.labelled(output.quantization))
    network.prune()
    return network


class CompositeWorkload(IWorkload):
    """Runs the layers of an expansion, with handles of its own for the tensors between them.

    Layers that read only constants and no free size, such as one that packs weights, run once, in
    `configure`.
    """

    def __init__(
        self, queue: QueueDescriptor, backend: IBackend, expand: Expansion | None = None
    ) -> None:
        super().__init__(queue, backend)
        network = expansion_network(queue.descriptor, queue.info, expand)
        assert network is not None
        self._memory = backend.create_tensor_handle_factory()
        self._handles = dict(zip(network.inputs.values(), queue.inputs, strict=True))
        for result, handle in zip(list(network.outputs.values()), queue.outputs, strict=True):
            if handle in queue.inputs:  # other parts may still have to read it
                result = result.apply(ReshapeDescriptor(result.shape))
            self._handles[result] = handle

        factory = backend.create_workload_factory()
        self._once: list[IWorkload] = []
        self.parts: list[IWorkload] = []
        for layer in network.layers:
            inputs = [self._handle(tensor, constant=True) for tensor in layer.inputs]
            once = (
                all(handle.info.constant for handle in inputs)
                and not any(tensor in self._handles for tensor in layer.outputs)
                and not holds_sizes((layer.descriptor, [each.info for each in layer.outputs]))
            )
            outputs = [self._handle(tensor, constant=once) for tensor in layer.outputs]
            part = factory.create_workload(QueueDescriptor(layer.descriptor, inputs, outputs))
            (self._once if once else self.parts).append(part)

    def _handle(self, tensor: Tensor, constant: bool) -> ITensorHandle:
        if tensor not in self._handles:
            info = attrs.evolve(tensor.info, constant=constant)
            self._handles[tensor] = self._memory.create_tensor_handle(info)
        return self._handles[tensor]

    def prepare(self) -> None:
        """Fill the constants, and allocate the other inner handles or list them in `scratch`."""
        self.scratch = []
        for tensor, handle in self._handles.items():
            if handle in self.inputs or handle in self.outputs:
                continue
            if holds_sizes(handle.info):
                self.scratch.append(handle)
                continue
            handle.allocate()
            if tensor.constant:
                handle.copy_from(tensor.value)
        for part in self._once:
            part.post_allocation_configure()
            part.execute()

    def configure(self) -> None:
        self.prepare()
        for part in self.parts:
            if all(handle.is_allocated for handle in self.outputs):
                part.post_allocation_configure()
            else:  # in a stage that is resized, memory comes with the first request
                part.configure()
                self.scratch += part.scratch

    def reshape(self, values: Sequence[int]) -> None:
        for part in self.parts:
            part.reshape(values)

    def run(self) -> None:
        for part in self.parts:
            part.run()
