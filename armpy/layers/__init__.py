"""Layer descriptors, one module per family."""

from armpy.layers.activation import ActivationDescriptor, ActivationFunction, PreluDescriptor
from armpy.layers.arithmetic import (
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
from armpy.layers.bitcast import BitcastDescriptor
from armpy.layers.blocks import (
    BatchToSpaceDescriptor,
    ChannelShuffleDescriptor,
    DepthOrder,
    DepthToSpaceDescriptor,
    SpaceToBatchDescriptor,
    SpaceToDepthDescriptor,
)
from armpy.layers.convolution import Convolution2dDescriptor, DepthwiseConvolution2dDescriptor
from armpy.layers.coordinates import (
    GatherElementsDescriptor,
    GatherNdDescriptor,
    ScatterElementsDescriptor,
    ScatterFunction,
    ScatterNdDescriptor,
)
from armpy.layers.cumulative import CumSumDescriptor
from armpy.layers.descriptor import Descriptor
from armpy.layers.detection import DetectionPostProcessDescriptor
from armpy.layers.dot import DotDescriptor
from armpy.layers.elementwise import ElementwiseDescriptor, FusedDescriptor
from armpy.layers.fixed_point import Arithmetic
from armpy.layers.indexing import GatherDescriptor
from armpy.layers.joining import ConcatDescriptor, StackDescriptor
from armpy.layers.matrices import BatchMatMulDescriptor, FullyConnectedDescriptor
from armpy.layers.normalization import (
    BatchNormalizationDescriptor,
    InstanceNormalizationDescriptor,
    L2NormalizationDescriptor,
    LayerNormalizationDescriptor,
    LogSoftmaxDescriptor,
    NormalizationAlgorithmChannel,
    NormalizationDescriptor,
    SoftmaxDescriptor,
)
from armpy.layers.one_hot import OneHotDescriptor
from armpy.layers.padding import PadDescriptor, PaddingMode
from armpy.layers.pooling import (
    OutputShapeRounding,
    PaddingMethod,
    Pooling2dDescriptor,
    PoolingAlgorithm,
)
from armpy.layers.quantizing import DequantizeDescriptor, QuantizeDescriptor
from armpy.layers.random import RandomUniformDescriptor
from armpy.layers.ranking import ArgMinMaxDescriptor, ArgMinMaxFunction, TopKDescriptor
from armpy.layers.recurrent import UnidirectionalSequenceLstmDescriptor
from armpy.layers.reduction import IsMaxDescriptor, ReduceDescriptor, ReduceOperation
from armpy.layers.repetition import BroadcastDescriptor, RepeatDescriptor, TileDescriptor
from armpy.layers.resizing import (
    NearestRounding,
    ResampleDescriptor,
    ResizeCoordinates,
    ResizeDescriptor,
    ResizeMethod,
)
from armpy.layers.slicing import ReverseDescriptor, SplitDescriptor, StridedSliceDescriptor
from armpy.layers.sources import ConstantDescriptor, FillDescriptor, RankDescriptor, ShapeDescriptor
from armpy.layers.transposed_convolution import TransposeConvolution2dDescriptor
from armpy.layers.views import (
    ReshapeDescriptor,
    SliceDescriptor,
    StridedCopyDescriptor,
    TransposeDescriptor,
)
from armpy.layers.volumes import Convolution3dDescriptor, Pooling3dDescriptor
from armpy.layers.windows import DataLayout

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
