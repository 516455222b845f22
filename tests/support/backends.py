"""Small backends, written as an outside package would write them."""

import numpy as np

import armpy
from armpy import layers
from armpy.backend import HostTensorHandle


class Softmax(armpy.IWorkload):
    def run(self):
        powers = np.exp(self.descriptor.beta * self.inputs[0].array)
        self.outputs[0].array[...] = powers / powers.sum(self.descriptor.axis, keepdims=True)


class SoftmaxOnly(armpy.TableBackend):
    """One layer, in host memory."""

    id = "SoftmaxOnly"
    workloads = {layers.SoftmaxDescriptor: Softmax}


class Remote(SoftmaxOnly, armpy.ITensorHandleFactory):
    """One layer, without arenas, in handles that note each copy."""

    id = "Remote"

    def __init__(self, options=None):
        super().__init__(options)
        self.copies = copies = []

        class Handle(HostTensorHandle):
            def write(self, values):
                copies.append("in")
                super().write(values)

            def read(self):
                copies.append("out")
                return super().read()

        self._handle = Handle

    def create_tensor_handle_factory(self):
        return self

    def create_tensor_handle(self, info):
        return self._handle(info)


def faulty_backend(kind, spoil=lambda values: values + 1):
    """The reference backend, but for one kind of layer, whose output it spoils."""
    reference = type(armpy.get_backend("CpuRef"))

    class Spoiled(reference.workloads[kind]):
        def run(self):
            super().run()
            self.outputs[0].array[...] = spoil(self.outputs[0].array)

    class Faulty(reference):
        id = "Faulty"
        workloads = {**reference.workloads, kind: Spoiled}

    return Faulty()
