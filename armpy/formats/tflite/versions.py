"""How much of TFLite's schema armpy knows: that of LiteRT 2.4.

Anything newer may change a result, so it is refused and not skipped. The limits are written out
here because the installed `tflite` package may know more than armpy reads.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from tflite import ActivationFunctionType, TensorType

from armpy.formats.tflite.flatbuffer import has_fields_from, vector_length


def _by_name(groups: Mapping[int, str]) -> dict[str, int]:
    return {name: number for number, names in groups.items() for name in names.split()}


#: The highest version of each built-in operator that has more than one.
_VERSIONS = _by_name(
    {
        2: """COS DEPTH_TO_SPACE DIV EXP FAKE_QUANT FLOOR_MOD L2_NORMALIZATION LEAKY_RELU LESS_EQUAL
            LOG LOG_SOFTMAX RANGE REDUCE_PROD SELECT_V2 SIGN SIN SPACE_TO_DEPTH SQRT
            SQUARED_DIFFERENCE SQUEEZE SUM WHERE""",
        3: """ARG_MAX ARG_MIN AVERAGE_POOL_2D BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN
            FLOOR_DIV GELU GREATER GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD
            REDUCE_MAX REDUCE_MIN RELU RELU6 RNN RSQRT SPARSE_TO_DENSE SPLIT_V TANH TILE TOPK_V2
            UNIDIRECTIONAL_SEQUENCE_RNN""",
        4: """BATCH_TO_SPACE_ND LSTM MAXIMUM MINIMUM NOT_EQUAL RESIZE_BILINEAR
            RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SOFTMAX SPACE_TO_BATCH_ND SVDF
            UNIDIRECTIONAL_SEQUENCE_LSTM""",
        5: "ABS BATCH_MATMUL BROADCAST_TO EQUAL FILL PACK SPLIT SUB TRANSPOSE_CONV",
        6: "ADD DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP GATHER_ND PAD PADV2 QUANTIZE UNPACK",
        7: "CONCATENATION DEPTHWISE_CONV_2D",
        8: "CONV_2D GATHER MUL SLICE STRIDED_SLICE",
        9: "TRANSPOSE",
        10: "CAST DEQUANTIZE",
        17: "FULLY_CONNECTED",
    }
)
#: The number of fields in each table that has any. "Add" stands for AddOptions.
_FIELD_COUNTS = _by_name(
    {
        1: """ArgMax ArgMin Bucketize CallOnce DepthToSpace Div Gelu L2Norm LeakyRelu MirrorPad Mul
            OneHot Reducer Reshape Shape Softmax SpaceToDepth SparseToDense Split SplitV Squeeze
            EmbeddingLookupSparse Unique ReduceWindow StablehloRngBitGenerator""",
        2: """Add Cast Concatenation Cumsum Gather If Pack Random RNN ResizeNearestNeighbor
            ReverseSequence Sub Unpack VarHandle While""",
        3: "BatchMatMul SVDF SequenceRNN Buffer SparsityParameters StablehloPad",
        4: """BidirectionalSequenceRNN FakeQuant LocalResponseNormalization ResizeBilinear
            OperatorCode""",
        5: "LSTM StableHLOComposite TransposeConv",
        6: """BidirectionalSequenceLSTM FullyConnected Pool2D StridedSlice
            UnidirectionalSequenceLSTM DimensionMetadata StablehloGather StablehloReduceWindow""",
        7: "Conv2D DepthwiseConv2D QuantizationParameters StablehloScatter",
        8: "Conv3D",
        11: "Tensor",
        14: "Operator",
    }
)
#: The known values of two options. They are checked here, because some operators never read them.
#: A bias type of FLOAT32 means that none is set.
_OPTION_VALUES = {
    "fused_activation_function": range(ActivationFunctionType.SIGN_BIT + 1),
    "quantized_bias_type": (TensorType.FLOAT32, TensorType.INT32, TensorType.INT64),
}
_QUANT_SPEC_SLOT = 14


def highest_version(kind: str, is_custom: bool) -> int:
    return 1 if is_custom else _VERSIONS.get(kind, 1)


def has_newer_fields(*tables: Any) -> bool:
    """Whether any of these tables sets a field that armpy does not know. None is skipped."""
    return any(
        has_fields_from(table, _FIELD_COUNTS.get(type(table).__name__.removesuffix("Options"), 0))
        for table in tables
        if table
    )


def unknown_options(table: Any, values: Mapping[str, Any]) -> Iterator[str]:
    """Describe each option that armpy does not know. `values` are the table's fields."""
    if has_newer_fields(table):
        yield "newer options"
    if type(table).__name__ == "FullyConnectedOptions" and vector_length(table, _QUANT_SPEC_SLOT):
        yield "a quant_spec"
    for name, known in _OPTION_VALUES.items():
        if name in values and values[name] not in known:
            yield f"{name} {values[name]}"
