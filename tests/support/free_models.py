"""Models with free sizes, built by a function of their inputs."""

import armpy
from armpy.formats.model import Model, TensorSpec
from support.request_series import plans_of


class FunctionModel(Model):
    """Float32 inputs x0, x1, ... of these shapes, in which a string is a free size. It gives y."""

    def __init__(self, function, *shapes):
        self._function, float32 = function, armpy.DataType.FLOAT32
        self.inputs = {f"x{i}": TensorSpec(shape, float32) for i, shape in enumerate(shapes)}
        self.outputs = {"y": TensorSpec(None, float32)}

    def build(self, network, inputs):
        network.add_output("y", self._function(*inputs.values()))


def free_session(function, *shapes, backends):
    backends = backends if isinstance(backends, list) else [backends]
    return armpy.Session(FunctionModel(function, *shapes), backends)


def plan_count(session):
    return len(plans_of(session))


def only_stage(session):
    [stage] = session._latest.stages
    return stage
