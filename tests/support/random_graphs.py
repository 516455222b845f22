"""Seeded random networks, with the result of running each layer alone on CpuRef.

Values are small binary fractions, so most arithmetic is exact in any order. Only exact tensors
are rounded or compared: elsewhere a last bit could rightly change a result by a whole step.
"""

import contextlib
import random

import numpy as np

from armpy import DataType, InvalidLayerError, Network, Quantization, TensorInfo, layers
from armpy.backend.single_layer import fold_layer

_ROUNDING_STEPS = {
    "convolve_and_scale",
    "enlarge_and_mix",
    "normalise",
    "standardise",
    "softmax",
    "average",
    "interpolate",
}


class RandomGraph:
    def __init__(self, seed, steps=14):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.network, self.values, self.exact, self.constants = Network(), {}, set(), {}
        self.pool = []
        shape = (self.pick(1, 2), *(self.pick(1, 2, 3, 4, 4) for _ in range(3)))
        for i in range(self.pick(1, 2)):
            info = self.pick(*[TensorInfo(shape)] * 4, TensorInfo(shape, "int8", self.scale()))
            x = self.network.add_input(f"x{i}", info)
            self.values[x] = self.array(shape, x.dtype)
            if x.dtype.is_float and self.pick(0, 1):
                self.values[x][..., : shape[2] // 2, :] = 0
            self.exact.add(x)
            self.pool.append(x)
        self.feed = {name: self.values[x] for name, x in self.network.inputs.items()}
        for _ in range(steps):
            self.grow()
        read = {x for layer in self.network.layers for x in layer.inputs}
        ends = [x for x in self.pool if x not in read] + self.random.choices(self.pool, k=2)
        for i, x in enumerate(ends):
            self.network.add_output(f"y{i}", x)
        self.expected = {name: self.value(x) for name, x in self.network.outputs.items()}

    def grow(self):
        x = self.pick(*[self.pool[-1]] * 3, self.pick(*self.pool))
        step, start = self.pick(*_STEPS), len(self.network.layers)
        rounds, results = step.__name__ in _ROUNDING_STEPS, None
        if not rounds or (x.dtype is DataType.FLOAT32 and x.rank):
            with contextlib.suppress(InvalidLayerError):  # the step does not fit this tensor
                results = step(self, x)
        results = results if isinstance(results, list) else [] if results is None else [results]
        added = self.network.layers[start:]
        if results and all(self.evaluate(layer, rounds) for layer in added):
            self.pool += results
        else:
            del self.network.layers[start:]

    def evaluate(self, layer, rounds):
        """Run a layer, and say whether its results are fit to compare."""
        infos = [[x.info for x in ends] for ends in (layer.inputs, layer.outputs)]
        arrays = fold_layer(layer.descriptor, *infos, [self.value(x) for x in layer.inputs])
        exact = not rounds and all(x.constant or x in self.exact for x in layer.inputs)
        for y, array in zip(layer.outputs, arrays, strict=True):
            self.values[y], real = array, array.astype(np.float64)
            if y.size > 600 or y.rank > 5 or not (exact or y.dtype is DataType.FLOAT32):
                return False
            if y.dtype.is_float and not np.all(abs(real) <= 64):
                return False
            if exact and np.all(real * 16 % 1 == 0):
                self.exact.add(y)
        return True

    def plain_outputs(self, feed):
        """What the layers give one by one for other inputs."""
        values = {self.network.inputs[name]: array for name, array in feed.items()}
        for layer in self.network.layers:
            infos = [[x.info for x in ends] for ends in (layer.inputs, layer.outputs)]
            arrays = [x.value if x.constant else values[x] for x in layer.inputs]
            results = fold_layer(layer.descriptor, *infos, arrays)
            values.update(zip(layer.outputs, results, strict=True))
        return {n: x.value if x.constant else values[x] for n, x in self.network.outputs.items()}

    def trained(self, *shape):
        """Weights that are not whole numbers, which more passes dare to change."""
        return self.numbers.uniform(-1, 1, shape).astype(np.float32)

    def value(self, x):
        return x.value if x.constant else self.values[x]

    def pick(self, *choices):
        return self.random.choice(choices)

    def axis(self, x):
        return self.random.randrange(-x.rank, x.rank) if x.rank else 0

    def scale(self):
        return Quantization(self.pick(0.25, 0.5), self.pick(0, 3))

    def array(self, shape, dtype):
        whole = self.numbers.integers(-3, 4, shape)
        return np.asarray(whole / 2 if dtype.is_float else whole).astype(dtype.numpy)

    def constant(self, like, *shape):
        """A constant for use with `like`, often one that another layer reads too."""
        label = Quantization(0.5, 0) if like.info.quantization else None
        key = (shape, like.dtype, label, self.pick(0, 1))
        if key not in self.constants:
            self.constants[key] = self.network.add_constant(self.array(shape, like.dtype), label)
        return self.constants[key]

    def bias(self, x, size):
        return [] if x.info.quantization or self.pick(0, 1) else [self.constant(x, size)]

    def partner(self, x):
        return self.pick(x, *(each for each in self.pool if each.shape == x.shape))


def convolve(g, x):
    if x.rank != 4:
        return None
    first, window, filters = g.pick(0, 1), g.pick(1, 1, 2, 3), g.pick(2, 4)
    channels = x.shape[1 if first else 3]
    fields = {"padding": g.pick(0, 1), "stride": g.pick(1, 1, 2)}
    fields["data_layout"] = "nchw" if first else "nhwc"
    if g.pick(0, 0, 1):
        layer, filters = layers.DepthwiseConvolution2dDescriptor(**fields), channels
        shape = (1, window, window, channels)
    else:
        layer = layers.Convolution2dDescriptor(**fields)
        shape = (filters, *((channels, window, window) if first else (window, window, channels)))
    return x.apply(layer, g.constant(x, *shape), *g.bias(x, filters))


def convolve_and_scale(g, x):
    if x.rank != 4:
        return None
    window = g.pick(1, 3)
    layer = layers.Convolution2dDescriptor(padding=window // 2)
    sums = x.apply(layer, g.trained(3, window, window, x.shape[3]))
    return g.pick(sums * g.trained(3), normalise(g, sums))


def enlarge_and_mix(g, x):
    if x.rank != 4:
        return None
    size, method = (2 * x.shape[1], 2 * x.shape[2]), g.pick("nearest", "linear")
    large = x.apply(layers.ResizeDescriptor(size, method))
    return large.apply(layers.Convolution2dDescriptor(), g.trained(1, 1, 1, x.shape[3]))


def multiply(g, x):
    if x.rank < 2:
        return None
    if g.pick(0, 1):
        return x.apply(layers.BatchMatMulDescriptor(transpose_y=True), g.partner(x))
    weights = g.constant(x, x.shape[-1], x.shape[-1])
    if g.pick(0, 1):
        return x.apply(layers.BatchMatMulDescriptor(transpose_y=g.pick(False, True)), weights)
    return x.apply(layers.FullyConnectedDescriptor(), weights, *g.bias(x, x.shape[-1]))


def pool(g, x):
    return x.apply(layers.Pooling2dDescriptor("max", 2, data_layout=g.pick("nchw", "nhwc")))


def normalise(g, x):
    axis, layout = g.pick((1 % x.rank, "nchw"), (-1, "nhwc"))
    mean, variance, beta, gamma = (g.constant(x, x.shape[axis]) for _ in range(4))
    layer = layers.BatchNormalizationDescriptor(data_layout=layout)
    return x.apply(layer, mean, 1 + abs(variance.value), beta, gamma)


def standardise(g, x):
    """LayerNorm and RMSNorm in pieces, and near misses, with a piece perhaps read elsewhere."""
    axis = g.pick(-1, -1, g.axis(x))
    centred = g.pick(x, x - x.mean([g.pick(axis, axis, 0)], keep_dims=True))
    spread = (centred * centred).mean([axis], keep_dims=g.pick(True, True, False))
    root = (spread + g.pick(0.5, np.array(0.25, np.float32))).map(np.sqrt)
    y = g.pick(centred / root, centred * (1 / root), x / root)
    gamma, beta = (g.constant(x, *x.shape[g.pick(-1, -1, -2) :]) for _ in range(2))
    return [g.pick(y, y, centred, root), g.pick(y * gamma, gamma * y + beta, y + beta)][
        g.pick(0, 1) :
    ]


def softmax(g, x):
    axis = g.axis(x)
    if g.pick(0, 1):
        return x.apply(layers.SoftmaxDescriptor(axis=axis))
    powers = (x - x.max([g.pick(axis, axis, 0)], keep_dims=True)).map(np.exp)
    return powers / powers.sum([axis], keep_dims=True)


def pad(g, x):
    widths = [g.pick(0, 0, (1, 0), 1) for _ in x.shape]
    if x.rank == 4:
        widths = g.pick(widths, [0, 0, 1, (0, 1)], [0, (1, 0), 1, 0])
    fields = g.pick({}, {}, {"value": 1}, {"mode": "reflect"})
    return x.apply(layers.PadDescriptor(widths, **fields))


def transpose(g, x):
    order = g.random.sample(range(x.rank), x.rank)
    return x.transpose(*(g.pick(order, (0, 2, 3, 1), (0, 3, 1, 2)) if x.rank == 4 else order))


def reshape(g, x):
    shape, at = x.shape, g.random.randint(0, x.rank)
    widened, squeezed = (*shape[:at], 1, *shape[at:]), [size for size in shape if size != 1]
    merged = (int(np.prod(shape[:at])), *shape[at:])
    return x.reshape(*g.pick(widened, squeezed, merged, shape[::-1]))


def broadcast(g, x):
    return x.apply(layers.BroadcastDescriptor([2 if size == 1 else size for size in (1, *x.shape)]))


def convert(g, x):
    if x.info.quantization and g.pick(0, 1):
        return g.pick(x.apply(layers.DequantizeDescriptor()), x.stored())
    if g.pick(0, 1):
        return x.apply(layers.QuantizeDescriptor(g.pick("int8", "uint8"), g.scale()))
    return x.apply(layers.CastDescriptor(g.pick("float32", "float32", "float16", "int32", "bool")))


def combine(g, x):
    shape = [g.pick(size, size, 1) for size in x.shape[g.random.randint(0, x.rank) :]]
    other = g.pick(g.partner(x), g.pick(*g.pool), g.constant(x, *shape))
    first, second = g.pick((x, other), (other, x))
    layer = layers.ElementwiseBinaryDescriptor(g.pick("add", "sub", "mul", "mul", "max"))
    return first.apply(g.pick(*[layer] * 5, layers.ComparisonDescriptor("less")), second)


def activate(g, x):
    relu = x.apply(layers.ActivationDescriptor("relu"))
    return g.pick(relu, relu, x * 2, x.map(lambda v, index: v + (index % 3).cast(x.dtype)))


def reduce(g, x):
    axes = g.random.sample(range(x.rank), min(x.rank, g.pick(1, 2)))
    return x.reduce(g.pick("sum", "max") if x.size else "sum", axes, g.pick(True, False))


def average(g, x):
    return x.mean([g.axis(x)], g.pick(True, False))


def join(g, x):
    layer = g.pick(layers.ConcatDescriptor, layers.ConcatDescriptor, layers.StackDescriptor)
    return x.apply(layer(g.axis(x)), g.pick(g.partner(x), g.constant(x, *x.shape)))


def split(g, x):
    if not x.rank:
        return None
    axis = g.axis(x)
    cut = g.random.randint(0, x.shape[axis])
    pieces = g.network.add_layer(layers.SplitDescriptor((cut, x.shape[axis] - cut), axis), x)
    return g.random.sample(pieces, g.pick(1, 2))


def cut(g, x):
    return x[tuple(g.pick(*[slice(None)] * 3, slice(None, None, -2), 0) for _ in x.shape)]


def resize(g, x, method="nearest"):
    return x.apply(layers.ResizeDescriptor((4, 3), method, data_layout=g.pick("nchw", "nhwc")))


def interpolate(g, x):
    return resize(g, x, "linear")


_STEPS = [
    *[convolve, combine, transpose] * 4,
    *[multiply, normalise, pad, reshape, convert, activate] * 2,
    *(pool, standardise, softmax, broadcast, reduce, average, join, split, cut),
    *(resize, interpolate, convolve_and_scale, enlarge_and_mix),
]
