"""Every layer's descriptor: those of the family folders, and `armpy.network`'s primitives."""

from armpy.layers.data_layout import DataLayout
from armpy.layers.elementwise import bitcast  # noqa: F401 (registers an expansion)
from armpy.layers.elementwise.activation import (
    ActivationDescriptor,
    ActivationFunction,
    PreluDescriptor,
)
from armpy.layers.elementwise.arithmetic import (
    BinaryOperation,
    CastDescriptor,
    ComparisonDescriptor,
    ComparisonOperation,
    ElementwiseBinaryDescriptor,
    ElementwiseUnaryDescriptor,
    LogicalBinaryDescriptor,
    LogicalOperation,
    UnaryOperation,
    WhereDescriptor,
)
from armpy.layers.elementwise.constants import (
    ConstantDescriptor,
    FillDescriptor,
    RankDescriptor,
    ShapeDescriptor,
)
from armpy.layers.elementwise.random_uniform import RandomUniformDescriptor
from armpy.layers.image.detection import DetectionPostProcessDescriptor
from armpy.layers.image.pooling import (
    OutputShapeRounding,
    PaddingMethod,
    Pooling2dDescriptor,
    PoolingAlgorithm,
)
from armpy.layers.image.pooling_nd import Pooling3dDescriptor
from armpy.layers.image.resize import (
    NearestRounding,
    ResampleDescriptor,
    ResizeCoordinates,
    ResizeDescriptor,
    ResizeMethod,
)
from armpy.layers.movement.concat import ConcatDescriptor, StackDescriptor
from armpy.layers.movement.gather_scatter import (
    GatherElementsDescriptor,
    GatherNdDescriptor,
    ScatterElementsDescriptor,
    ScatterFunction,
    ScatterNdDescriptor,
)
from armpy.layers.movement.one_hot import OneHotDescriptor
from armpy.layers.movement.pad import PadDescriptor, PaddingMode
from armpy.layers.movement.space_to_depth import (
    BatchToSpaceDescriptor,
    ChannelShuffleDescriptor,
    DepthOrder,
    DepthToSpaceDescriptor,
    SpaceToBatchDescriptor,
    SpaceToDepthDescriptor,
)
from armpy.layers.movement.strided_slice import (
    ReverseDescriptor,
    SplitDescriptor,
    StridedSliceDescriptor,
)
from armpy.layers.movement.tile import BroadcastDescriptor, RepeatDescriptor, TileDescriptor
from armpy.layers.products.convolution import (
    Convolution2dDescriptor,
    DepthwiseConvolution2dDescriptor,
)
from armpy.layers.products.convolution_nd import Convolution3dDescriptor
from armpy.layers.products.dot import DotDescriptor
from armpy.layers.products.fused import FusedDescriptor
from armpy.layers.products.matmul import FullyConnectedDescriptor
from armpy.layers.products.transposed_convolution import TransposeConvolution2dDescriptor
from armpy.layers.quantized.quantize import DequantizeDescriptor, QuantizeDescriptor
from armpy.layers.recurrent.lstm import UnidirectionalSequenceLstmDescriptor
from armpy.layers.reductions.cumsum import CumSumDescriptor
from armpy.layers.reductions.normalization import (
    BatchNormalizationDescriptor,
    InstanceNormalizationDescriptor,
    L2NormalizationDescriptor,
    LayerNormalizationDescriptor,
    NormalizationAlgorithmChannel,
    NormalizationDescriptor,
)
from armpy.layers.reductions.reduce import IsMaxDescriptor
from armpy.layers.reductions.softmax import LogSoftmaxDescriptor, SoftmaxDescriptor
from armpy.layers.reductions.top_k import ArgMinMaxDescriptor, ArgMinMaxFunction, TopKDescriptor
from armpy.network.descriptor import Descriptor
from armpy.network.primitives.arithmetic import Arithmetic
from armpy.network.primitives.bitcast import BitcastDescriptor
from armpy.network.primitives.elementwise import ElementwiseDescriptor
from armpy.network.primitives.gather import GatherDescriptor
from armpy.network.primitives.matmul import BatchMatMulDescriptor
from armpy.network.primitives.reduce import ReduceDescriptor, ReduceOperation
from armpy.network.primitives.views import (
    ReshapeDescriptor,
    SliceDescriptor,
    StridedCopyDescriptor,
    TransposeDescriptor,
)

__all__ = [
    "ActivationDescriptor",
    "ActivationFunction",
    "ArgMinMaxDescriptor",
    "ArgMinMaxFunction",
    "Arithmetic",
    "BatchMatMulDescriptor",
    "BatchNormalizationDescriptor",
    "BatchToSpaceDescriptor",
    "BinaryOperation",
    "BitcastDescriptor",
    "BroadcastDescriptor",
    "CastDescriptor",
    "ChannelShuffleDescriptor",
    "ComparisonDescriptor",
    "ComparisonOperation",
    "ConcatDescriptor",
    "ConstantDescriptor",
    "Convolution2dDescriptor",
    "Convolution3dDescriptor",
    "CumSumDescriptor",
    "DataLayout",
    "DepthOrder",
    "DepthToSpaceDescriptor",
    "DepthwiseConvolution2dDescriptor",
    "DequantizeDescriptor",
    "Descriptor",
    "DetectionPostProcessDescriptor",
    "DotDescriptor",
    "ElementwiseBinaryDescriptor",
    "ElementwiseDescriptor",
    "ElementwiseUnaryDescriptor",
    "FillDescriptor",
    "FullyConnectedDescriptor",
    "FusedDescriptor",
    "GatherDescriptor",
    "GatherElementsDescriptor",
    "GatherNdDescriptor",
    "InstanceNormalizationDescriptor",
    "IsMaxDescriptor",
    "L2NormalizationDescriptor",
    "LayerNormalizationDescriptor",
    "LogSoftmaxDescriptor",
    "LogicalBinaryDescriptor",
    "LogicalOperation",
    "NearestRounding",
    "NormalizationAlgorithmChannel",
    "NormalizationDescriptor",
    "OneHotDescriptor",
    "OutputShapeRounding",
    "PadDescriptor",
    "PaddingMethod",
    "PaddingMode",
    "Pooling2dDescriptor",
    "Pooling3dDescriptor",
    "PoolingAlgorithm",
    "PreluDescriptor",
    "QuantizeDescriptor",
    "RandomUniformDescriptor",
    "RankDescriptor",
    "ReduceDescriptor",
    "ReduceOperation",
    "RepeatDescriptor",
    "ResampleDescriptor",
    "ReshapeDescriptor",
    "ResizeCoordinates",
    "ResizeDescriptor",
    "ResizeMethod",
    "ReverseDescriptor",
    "ScatterElementsDescriptor",
    "ScatterFunction",
    "ScatterNdDescriptor",
    "ShapeDescriptor",
    "SliceDescriptor",
    "SoftmaxDescriptor",
    "SpaceToBatchDescriptor",
    "SpaceToDepthDescriptor",
    "SplitDescriptor",
    "StackDescriptor",
    "StridedCopyDescriptor",
    "StridedSliceDescriptor",
    "TileDescriptor",
    "TopKDescriptor",
    "TransposeConvolution2dDescriptor",
    "TransposeDescriptor",
    "UnaryOperation",
    "UnidirectionalSequenceLstmDescriptor",
    "WhereDescriptor",
]
