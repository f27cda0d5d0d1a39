"""A case or more for each supported operator. `litert_cases.py FOLDER` writes them for `isorun check`."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from flatbuffers import flexbuffers
from litert_models import (
    Graph,
    Node,
    constant,
    describe,
    given,
    result,
    result_like,
    serialize,
    state,
    table,
    write_case,
)

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
FLOAT_TOLERANCE = 2e-5
USUAL_KERNELS = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
# For each type: a scale that spans about -6 to 6, and a zero point.
USUAL = {"int8": (0.047, -5), "uint8": (0.047, 121), "int16": (0.00019, 0)}


@dataclass
class Case:
    """Integers must be exact, but for `steps`. `more` are further sets of inputs."""

    name: str
    graphs: list
    steps: int = 0
    more: list = field(default_factory=list)
    kernels: str = "BUILTIN_REF"

    def write(self, folder):
        inputs = [x.values for x in self.graphs[0].inputs]
        tolerance = {"rtol": FLOAT_TOLERANCE, "atol": self.steps or FLOAT_TOLERANCE}
        contents = serialize(describe(*self.graphs))
        write_case(folder / self.name, contents, [inputs, *self.more], tolerance, self.kernels)


def single(op, variant, inputs, outputs=None, options=None, intermediates=(), runs=1, **rest):
    """One node, or `runs` that share their state. Its output is by default like its first input."""
    outputs = outputs or result_like(inputs[0])
    outputs = outputs if isinstance(outputs, list) else [outputs]
    nodes = [Node(op, inputs, [replace(y) for y in outputs], options, list(intermediates)) for _ in range(runs)]
    return Case(f"{op}_{variant}".lower().strip("_"), [Graph(nodes)], **rest)


class Data:
    """Seeded tensors."""

    def __init__(self):
        self.random = np.random.default_rng(1)

    def array(self, type, shape, spread=1.0):
        if type == "bool":
            return self.random.random(shape) < 0.5
        if type.startswith("float"):
            return (self.random.standard_normal(shape) * spread).astype(type)
        low, high = (np.iinfo(type).min, np.iinfo(type).max) if type in USUAL else (-50, 50)
        return self.random.integers(low, high, shape, type, endpoint=True)

    def __call__(self, type, *shape, stretch=1.0, role="input"):
        """Quantised if it has at most 16 bits."""
        scale, zero = USUAL.get(type, (None, 0))
        return given(self.array(type, shape), scale and scale * stretch, zero, role)

    def floats(self, *shape, spread=1.0):
        return constant(self.array("float32", shape, spread))

    def weights(self, type, shape, axis=None):
        """Of an operator whose inputs are `type`; "hybrid" for floats with 8-bit weights."""
        if type == "float32":
            return self.floats(*shape, spread=0.3)
        if type == "uint8":
            return constant(self.array(type, shape), 0.004, 131)
        scale = 0.004 if axis is None else self.random.uniform(0.002, 0.006, shape[axis])
        return constant(np.maximum(self.array("int8", shape), -127), scale, axis=axis or 0)

    def bias(self, x, weights, count):
        if x.scale is None:
            return self.floats(count)
        values = self.array("int64" if x.type == "int16" else "int32", count) * 40
        return constant(values, np.float32(x.scale) * np.float32(weights.scale))


def wider(x, factor):
    return result(x.type, x.scale and x.scale * factor, x.zero + (3 if x.zero else 0))


def every_value(type, least=None):
    scale, zero = USUAL[type]
    limits = np.iinfo(type)
    values = np.arange(limits.min if least is None else zero + least, limits.max + 1, 1 if limits.bits == 8 else 61)
    return given(values.astype(type), scale, zero)


def arithmetic(data):
    for op, kind in ("ADD", "AddOptions"), ("SUB", "SubOptions"), ("MUL", "MulOptions"):
        for type in "float32", "int32", "int8", "uint8", "int16":
            x, y = data(type, 3, 20, 7), data(type, 20, 1, stretch=0.7)
            options = table(kind, fusedActivationFunction=RELU6 if type in ("float32", "uint8") else 0)
            yield single(op, type, [x, y], wider(x, 1.9), options)
    shifted = [given(data.array("int16", 99), 2.0**power) for power in (-12, -10)]
    yield single("ADD", "powers_of_two", shifted, result("int16", 2.0**-10), table("AddOptions"))
    for type in "float32", "int8":
        x = data(type, 9, 40)
        yield single("SQUARED_DIFFERENCE", type, [x, data(type, 40, stretch=0.6)], wider(x, 7.1))
        yield single("PRELU", type, [x, data(type, 40, stretch=0.1, role="constant")], wider(x, 0.8))
    for op in "MAXIMUM", "MINIMUM":
        yield single(op, "", [data("int8", 4, 5), data("int8", 5)])
    for op in "DIV", "FLOOR_DIV", "FLOOR_MOD":
        for type in "float32", "int32":
            yield single(op, type, [data(type, 9, 4), given(np.array([-7, 2, 3, -1], type))])
    yield single("POW", "", [given(np.float32([0.5, 2, 3])), data("float32", 2, 3)])
    yield single("ATAN2", "", [data("float32", 9), data("float32", 9)])
    yield single("ADD_N", "", [data("float32", 2, 3) for _ in range(3)])
    for op in "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL":
        yield single(op, "", [given(np.int32([[1], [2], [3]])), given(np.int32([1, 2, 3]))], result("bool"))
    yield single("LESS", "int8", [data("int8", 30, 1), data("int8", 30, stretch=0.6)], result("bool"))
    for op in "LOGICAL_AND", "LOGICAL_OR":
        yield single(op, "", [data("bool", 4, 5), data("bool", 5)])
    yield single("BITWISE_XOR", "", [data("int32", 9), data("int32", 9)])
    yield single("RIGHT_SHIFT", "", [data("int32", 4), given(np.int32([-1, 0, 3, 40]))])
    yield single("SELECT", "", [data("bool", 4), data("float32", 4, 4), data("float32", 4, 4)], result())
    yield single("SELECT_V2", "", [data("bool", 4), data("float32", 4, 4), data("float32", 4, 1)], result())


def activations(data):
    options = {"LEAKY_RELU": table("LeakyReluOptions", alpha=0.2), "GELU": table("GeluOptions")}
    positive = ("LOG", "SQRT", "RSQRT")
    quantized = {
        "int8": "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LEAKY_RELU HARD_SWISH ELU GELU EXP ABS LOG SQRT RSQRT",
        "uint8": "RELU6 HARD_SWISH",
        "int16": "RELU LEAKY_RELU GELU EXP ABS RSQRT",
    }
    others = ["LOGISTIC", "TANH", "SIN", "COS", "FLOOR", "CEIL", "ROUND", "NEG", "SQUARE", "SIGN"]
    for op in quantized["int8"].split() + others:
        values = np.arange(0.25 if op in positive else -8, 8, 0.25, np.float32)
        yield single(op, "float32", [given(values)], options=options.get(op))
    for type, names in quantized.items():
        for op in names.split():
            x = every_value(type, 1 if op in positive else None)
            yield single(op, type, [x], wider(x, 0.6), options.get(op))
    for x in data("float32", 30), every_value("int8"):
        yield single("GELU", "tanh_" + x.type, [x], options=table("GeluOptions", approximate=True))
    yield single("LOGISTIC", "int8", [every_value("int8")], result("int8", 1 / 256, -128))
    yield single("TANH", "uint8", [every_value("uint8")], result("uint8", 1 / 128, 128))
    # LiteRT interpolates in a coarse table; isorun computes these in f32.
    yield single("LOGISTIC", "int16", [every_value("int16")], result("int16", 2**-15), steps=2)
    yield single("TANH", "int16", [every_value("int16")], result("int16", 2**-15), steps=4)
    yield single("LOGICAL_NOT", "", [data("bool", 9)])
    boundaries = table("BucketizeOptions", boundaries=[-1, 0, 0.5])
    yield single("BUCKETIZE", "", [given(np.float32([-2, -1, 0, 0.2, 3]))], result("int32"), boundaries)


def conversions(data):
    for type, (scale, zero) in USUAL.items():
        yield single("QUANTIZE", type, [given(data.array("float32", 200, 3))], result(type, scale, zero))
        yield single("DEQUANTIZE", type, [data(type, 50)], result())
        yield single("QUANTIZE", type + "_to_int8", [every_value(type)], result("int8", 0.03, 7))
    yield single("QUANTIZE", "ties", [given(np.arange(-3, 3, 0.25, np.float32))], result("int8", 0.5))
    yield single("QUANTIZE", "channels", [data("float32", 3, 4)], result("int8", [0.1, 0.02, 0.03], shape=(3, 4)))
    for name, weights in ("channels", data.weights("int8", (3, 4), 1)), ("half", constant(data.array("float16", 4))):
        real, total = result(), result()
        nodes = [Node("DEQUANTIZE", [weights], [real]), Node("ADD", [data("float32", 4), real], [total])]
        yield Case("dequantize_" + name, [Graph(nodes)])
    limits = table("FakeQuantOptions", min=-1.1, max=2, numBits=5)
    yield single("FAKE_QUANT", "", [data("float32", 50)], options=limits)
    yield single("CAST", "to_int32", [given(data.array("float32", 20, 9))], result("int32"))
    yield single("CAST", "of_quantized", [data("uint8", 20)], result())
    yield single("BITCAST", "narrower", [data("float32", 3)], result("uint8"))
    yield single("BITCAST", "wider", [given(data.array("int16", (3, 2)))], result("int32"))

    def indices(values):
        return table("Int32Vector", values=values)

    blocks = table("DimensionMetadata", format=1, arraySegmentsType=1, arrayIndicesType=1)
    blocks.arraySegments, blocks.arrayIndices = indices([0, 2, 2, 3]), indices([0, 2, 1])
    levels = [table("DimensionMetadata", denseSize=3), blocks, table("DimensionMetadata", denseSize=2)]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=levels)
    sparse, dense = constant(data.array("float32", 6), shape=(3, 6), fields={"sparsity": sparsity}), result()
    yield Case(
        "densify", [Graph([Node("DENSIFY", [sparse], [dense]), Node("ADD", [data("float32", 6), dense], [result()])])]
    )


def products(data):
    for type in "float32", "int8", "uint8", "int16", "hybrid":
        stored = "float32" if type == "hybrid" else type

        def product(op, variant, shape, weights, channels, options, first=(), stored=stored, type=type):
            x = data(stored, *shape)
            operands = [*first, weights, x] if first else [x, weights]
            return single(op, f"{type}_{variant}", [*operands, data.bias(x, weights, channels)], wider(x, 2.3), options)

        window = {"strideH": 2, "strideW": 1, "fusedActivationFunction": RELU6}
        options = table("Conv2DOptions", padding=SAME, dilationWFactor=2, **window)
        yield product("CONV_2D", "same", (2, 8, 7, 5), data.weights(type, (6, 3, 2, 5), 0), 6, options)
        options = table("DepthwiseConv2DOptions", padding=SAME, depthMultiplier=1, **window)
        yield product("DEPTHWISE_CONV_2D", "", (2, 8, 7, 6), data.weights(type, (1, 3, 3, 6), 3), 6, options)
        options = table("TransposeConvOptions", padding=SAME, strideH=2, strideW=3)
        weights = data.weights(type, (4, 3, 4, 5), 0)
        yield product("TRANSPOSE_CONV", "", (1, 4, 3, 5), weights, 4, options, first=[[1, 7, 9, 4]])
        options = table("FullyConnectedOptions", fusedActivationFunction=RELU)
        yield product("FULLY_CONNECTED", "flat", (3, 4, 10), data.weights(type, (30, 20)), 30, options)
        if type in ("int8", "hybrid"):
            options = table("FullyConnectedOptions", keepNumDims=True, asymmetricQuantizeInputs=True)
            yield product("FULLY_CONNECTED", "channels", (3, 4, 20), data.weights(type, (30, 20), 0), 30, options)
            options = table("Conv2DOptions", padding=VALID, strideH=1, strideW=2)
            yield product("CONV_2D", "valid", (1, 5, 7, 4), data.weights(type, (6, 2, 2, 4)), 6, options)
        if type == "int8":
            options = table("Conv2DOptions", padding=VALID, **window)
            yield product("CONV_2D", "groups", (1, 5, 7, 4), data.weights(type, (6, 2, 2, 2), 0), 6, options)
            options = table("DepthwiseConv2DOptions", padding=VALID, depthMultiplier=2, **window)
            yield product("DEPTHWISE_CONV_2D", "twice", (1, 5, 5, 3), data.weights(type, (1, 2, 2, 6), 3), 6, options)
            packed = constant(data.array("uint8", 60), 0.05, type="int4", shape=(6, 20))
            yield product("FULLY_CONNECTED", "int4", (3, 20), packed, 6, table("FullyConnectedOptions"))
        if type != "uint8":
            x = data(stored, 2, 1, 9, 5)
            y = data.weights(type, (3, 7, 9)) if type == "hybrid" else data(type, 3, 7, 9)
            yield single("BATCH_MATMUL", type, [x, y], wider(x, 13), table("BatchMatMulOptions", adjX=True, adjY=True))
    volume = table("Conv3DOptions", padding=SAME, strideD=1, strideH=2, strideW=1, dilationDFactor=2)
    yield single(
        "CONV_3D", "", [data("float32", 1, 4, 5, 3, 2), data.floats(2, 3, 2, 2, 3), data.floats(3)], None, volume
    )
    operands = [[1, 4, 5, 3, 3], data.floats(2, 3, 2, 3, 2), data("float32", 1, 4, 3, 3, 2)]
    yield single("CONV_3D_TRANSPOSE", "", operands, result(), volume)


def blocks(data):
    scales = constant(data.random.uniform(0.02, 0.1, (6, 2)).astype(np.float16))
    # The scales come first in the subgraph, so that their number is known.
    details = table("BlockwiseQuantization", scales=0, zeroPoints=-1, blockSize=32)
    fields = {"quantization": table("QuantizationParameters", detailsType=2, details=details)}
    weights = constant(data.array("uint8", 6 * 32), type="int4", shape=(6, 64), fields=fields)
    product = [data("float32", 3, 64), weights, data.floats(6)]
    for case in (
        single("FULLY_CONNECTED", "blocks", product, options=table("FullyConnectedOptions"), kernels=USUAL_KERNELS),
        single("EMBEDDING_LOOKUP", "blocks", [given(np.int32([5, 0, 2])), weights], result()),
    ):
        case.graphs[0].tensors.insert(0, scales)
        yield case


def windows(data):
    options = table("Pool2DOptions", padding=SAME, strideH=2, strideW=1, filterHeight=3, filterWidth=2)
    options.fusedActivationFunction = RELU_N1_TO_1
    yield single("L2_POOL_2D", "", [data("float32", 1, 6, 5, 3)], options=options)
    corners, centres = {"alignCorners": True}, {"halfPixelCenters": True}
    for type, method in ("float32", centres), ("int8", centres), ("uint8", corners), ("int16", {}):
        for op in "MAX_POOL_2D", "AVERAGE_POOL_2D":
            yield single(op, type, [data(type, 2, 6, 5, 8)], options=options)
        operands = [data(type, 1, 5, 9, 4), [12, 7]]
        yield single("RESIZE_BILINEAR", type, operands, options=table("ResizeBilinearOptions", **method))
        yield single("RESIZE_NEAREST_NEIGHBOR", type, operands, options=table("ResizeNearestNeighborOptions", **method))
    response = table("LocalResponseNormalizationOptions", radius=2, bias=1.5, alpha=0.3, beta=0.6)
    # The reference kernel leaves out the last channel of each window, unlike TensorFlow and the usual kernel.
    yield single(
        "LOCAL_RESPONSE_NORMALIZATION", "", [data("float32", 1, 2, 3, 7)], None, response, kernels=USUAL_KERNELS
    )


def reductions(data):
    shares = {"float32": (), "int8": (1 / 256, -128), "uint8": (1 / 256,), "int16": (2**-15,)}
    for type, quantization in shares.items():
        yield single(
            "SOFTMAX", type, [data(type, 40, 11)], result(type, *quantization), table("SoftmaxOptions", beta=0.8)
        )
        x = data(type, 6, 7, 5, 8)
        yield single("MEAN", type, [x, [1, 2]], wider(x, 0.3), table("ReducerOptions", keepDims=type == "int8"))
        yield single("SUM", type, [x, [-1, 0, 3]], wider(x, 9), table("ReducerOptions"))
    yield single("MEAN", "int32", [data("int32", 5, 7), [1]], options=table("ReducerOptions"))
    yield single("LOG_SOFTMAX", "float32", [data("float32", 3, 9)])
    yield single("LOG_SOFTMAX", "int8", [data("int8", 3, 9)], result("int8", 1 / 16, 127), steps=1)
    for type, quantization in ("float32", ()), ("int8", (1 / 128,)), ("uint8", (1 / 128, 128)):
        yield single("L2_NORMALIZATION", type, [data(type, 30, 6)], result(type, *quantization), table("L2NormOptions"))
    for op, type in {"PROD": "float32", "MAX": "int8", "MIN": "float32", "ANY": "bool", "ALL": "bool"}.items():
        yield single("REDUCE_" + op, "", [data(type, 4, 2, 5), [1]], options=table("ReducerOptions", keepDims=True))
    yield single("ARG_MAX", "", [data("int8", 4, 300), 1], result("int64"), table("ArgMaxOptions", outputType=4))
    yield single("ARG_MIN", "", [data("float32", 4, 5), 0], result("int32"), table("ArgMinOptions", outputType=2))
    yield single("CUMSUM", "", [data("float32", 4, 5), 1], options=table("CumsumOptions", exclusive=True, reverse=True))
    yield single("TOPK_V2", "", [data("int32", 3, 40), 6], [result("int32"), result("int32")])
    yield single("UNIQUE", "", [data("int32", 40)], [result("int32"), result("int32")], table("UniqueOptions"))
    yield single("WHERE", "", [data("bool", 4, 5)], result("int64"))


def shapes(data):
    x, q = data("float32", 2, 1, 6, 4), data("int8", 2, 4, 6, 4)
    yield single("RESHAPE", "", [x, [3, -1]])
    yield single("RESHAPE", "by_option", [x], options=table("ReshapeOptions", newShape=[-1, 8]))
    yield single("SQUEEZE", "", [x], options=table("SqueezeOptions"))
    yield single("EXPAND_DIMS", "", [x, -2])
    yield single("SHAPE", "", [x], result("int32"), table("ShapeOptions", outType=2))
    yield single("RANK", "", [x], result("int32"))
    yield single("BROADCAST_ARGS", "", [given(np.int32([2, 1, 3])), [4, 1]])
    yield single("BROADCAST_TO", "", [x, [2, 3, 6, 4]])
    yield single("FILL", "", [given(np.int32([2, 3])), constant(np.float32(1.5))], result())
    yield single("ZEROS_LIKE", "", [x])
    yield single("RANGE", "", [given(np.int32(9)), -2, -3])
    yield single("ONE_HOT", "", [given(np.int32([0, 2, -1, 5])), 3, 7, -7], options=table("OneHotOptions", axis=0))
    yield single("MATRIX_DIAG", "", [data("float32", 2, 3)])
    yield single("MATRIX_SET_DIAG", "", [data("float32", 2, 4, 3), data("float32", 2, 3)])
    yield single("CONCATENATION", "", [x, data("float32", 2, 1, 3, 4)], options=table("ConcatenationOptions", axis=-2))
    parts = [data("uint8", 2, 30), data("uint8", 2, 30, stretch=0.7)]
    yield single("CONCATENATION", "rescaled", parts, options=table("ConcatenationOptions", axis=1))
    yield single("PACK", "", [x, data("float32", *x.shape)], options=table("PackOptions", valuesCount=2, axis=-1))
    yield single("TRANSPOSE", "", [q, [2, 0, 3, 1]])
    yield single("REVERSE_V2", "", [q, [1, 2]])
    yield single("TILE", "", [x, [1, 3, 2, 1]])
    margins = [[0, 0], [1, 2], [3, 0], [0, 1]]
    yield single("PAD", "", [q, margins])
    yield single("PADV2", "", [x, margins, constant(np.float32(2.5))])
    for mode in 0, 1:
        yield single("MIRROR_PAD", str(mode), [q, margins], options=table("MirrorPadOptions", mode=mode))
    yield single("DEPTH_TO_SPACE", "", [data("float32", 1, 2, 3, 8)], options=table("DepthToSpaceOptions", blockSize=2))
    yield single("SPACE_TO_DEPTH", "", [q], options=table("SpaceToDepthOptions", blockSize=2))
    yield single("SPACE_TO_BATCH_ND", "", [q, [3, 2], [[1, 1], [0, 2]]])
    yield single("BATCH_TO_SPACE_ND", "", [data("float32", 12, 2, 3, 2), [3, 2], [[1, 1], [0, 2]]])
    yield single("DILATE", "", [x, [1, 2, 3, 2], constant(np.float32(9))], kernels=USUAL_KERNELS)


def slices(data):
    x = data("float32", 4, 5, 6)
    yield single("SLICE", "", [x, [1, 0, 2], [2, -1, 3]])
    yield single("SLICE", "from_data", [x, given(np.int32([1, 0, 2])), given(np.int32([2, -1, 3]))])
    bounds = {
        "backward": ([3, -1, 9], [0, -9, 1], [-1, -2, -3], {"endMask": 1}),
        "shrink": ([-1, 1], [0, 4], [1, 2], {"shrinkAxisMask": 1, "beginMask": 2}),
        "ellipsis": ([0, 0, 1], [0, 0, 5], [1, 1, 2], {"ellipsisMask": 1, "newAxisMask": 2}),
        "offset": ([1, 2, 0], [2, 2, 4], [1, 1, 1], {"offset": True}),
        "empty": ([0, 3, 0], [4, 1, 6], [1, 1, 1], {}),
    }
    for name, (*lists, masks) in bounds.items():
        yield single("STRIDED_SLICE", name, [x, *lists], options=table("StridedSliceOptions", **masks))
    yield single("SPLIT", "", [-1, x], [result(), result()], table("SplitOptions", numSplits=2))
    yield single("SPLIT_V", "", [x, [1, -1], 1], [result(), result()], table("SplitVOptions", numSplits=2))
    yield single("UNPACK", "", [x], [result() for _ in range(4)], table("UnpackOptions", num=4))


def indexing(data):
    x, ids = data("float32", 4, 3, 5), given(np.int32([2, 0, 0, 3]))
    yield single("GATHER", "", [x, ids], options=table("GatherOptions", axis=-1))
    pairs = given(np.int32([[0, 1], [2, 1], [3, 0], [1, 1]]))
    yield single("GATHER", "batched", [x, pairs], options=table("GatherOptions", axis=2, batchDims=1))
    yield single("GATHER_ND", "", [x, pairs])
    for type in "float32", "hybrid":
        yield single("EMBEDDING_LOOKUP", type, [ids, data.weights(type, (5, 6), 0)], result())
    yield single("SCATTER_ND", "", [given(np.int32([[2], [0], [0], [3]])), x, [5, 3, 5]], result())
    operands = [pairs, [4, 3], data("float32", 4), constant(np.float32(7))]
    yield single("SPARSE_TO_DENSE", "", operands, result(), table("SparseToDenseOptions"))
    yield single("SEGMENT_SUM", "", [x, given(np.int32([0, 0, 1, 2]))])
    for fold in "SUM", "PROD", "MAX", "MIN":
        yield single("UNSORTED_SEGMENT_" + fold, "", [x, given(np.int32([2, -1, 0, 2])), 4])
    yield single("DYNAMIC_UPDATE_SLICE", "", [x, data("float32", 2, 2, 2), given(np.int32([1, 5, -1]))])
    yield single("REVERSE_SEQUENCE", "", [x, ids], options=table("ReverseSequenceOptions", seqDim=2))

    spectrum, rows, parts = result("complex64"), result("complex64"), [result(), result(), result()]
    nodes = [
        Node("RFFT2D", [data("float32", 2, 3, 10), [4, 8]], [spectrum]),
        Node("RESHAPE", [spectrum, [8, 5]], [rows]),
    ]
    nodes += [Node(op, [rows], [part]) for op, part in zip(("REAL", "IMAG", "COMPLEX_ABS"), parts, strict=True)]
    yield Case("rfft2d", [Graph(nodes, outputs=parts)])


def lstm_weights(data, type, inputs, units, outputs=None, coupled=False, peepholes=False):
    """Inputs 1 to 17 of an LSTM. `outputs` asks for a projection."""

    def gates(count, make):
        return [None if coupled else make()] + [make() for _ in range(count - 1)]

    def bias():
        return constant(data.array("int32", units) * 40, 1e-4) if type == "int8" else data.floats(units)

    return [
        *gates(4, lambda: data.weights(type, (units, inputs))),
        *gates(4, lambda: data.weights(type, (units, outputs or units))),
        *gates(3, lambda: data.weights(type, (units,)) if peepholes else None),
        *gates(4, bias),
        data.weights(type, (outputs, units)) if outputs else None,
        data.floats(outputs) if outputs and type != "int8" else None,
    ]


def recurrent(data):
    tanh, runs = {"fusedActivationFunction": TANH}, {"runs": 2}
    sequence, step = data("float32", 2, 4, 5), data("float32", 2, 5)
    for type in "float32", "hybrid":

        def cell(type=type):
            return [data.weights(type, (6, 5)), data.weights(type, (6, 6)), data.floats(6), state((2, 6))]

        yield single("RNN", type, [step, *cell()], options=table("RNNOptions", **tanh), **runs)
        options = table("SequenceRNNOptions", asymmetricQuantizeInputs=True, **tanh)
        yield single("UNIDIRECTIONAL_SEQUENCE_RNN", type, [sequence, *cell()], options=options, **runs)
        operands = [sequence, *lstm_weights(data, type, 5, 6), state((2, 6)), state((2, 6))]
        options = table("UnidirectionalSequenceLSTMOptions", cellClip=0.8, **tanh)
        yield single("UNIDIRECTIONAL_SEQUENCE_LSTM", type, operands, options=options, **runs)
        operands = [step, data.weights(type, (6, 5)), data.weights(type, (6, 3)), data.floats(3), state((2, 18))]
        yield single("SVDF", type, operands, options=table("SVDFOptions", rank=2, **tanh), runs=4)
    x, over_time = data("int8", 2, 5), data("int16", 6, 3, stretch=0.1, role="constant")
    operands = [
        x,
        data.weights("int8", (6, 5)),
        over_time,
        constant(np.int32([9, -9, 0]) << 20, 1.0),
        state((2, 18), "int16", 4e-4),
    ]
    yield single("SVDF", "int8", operands, options=table("SVDFOptions", rank=2, fusedActivationFunction=RELU), runs=4)
    operands = [sequence, *cell("float32"), *cell("float32"), None, None, None]
    options = table("BidirectionalSequenceRNNOptions", **tanh)
    yield single("BIDIRECTIONAL_SEQUENCE_RNN", "", operands, [result(), result()], options, **runs)
    operands = [sequence, *lstm_weights(data, "float32", 5, 3), *lstm_weights(data, "float32", 5, 3, coupled=True)]
    operands += [state((4, 3)) for _ in range(4)] + [None] * 9
    options = table("BidirectionalSequenceLSTMOptions", mergeOutputs=True, **tanh)
    yield single("BIDIRECTIONAL_SEQUENCE_LSTM", "", operands, options=options, **runs)
    operands = [step, *lstm_weights(data, "float32", 5, 6, 3, peepholes=True), state((2, 3)), state((2, 6))]
    operands += [data.floats(6) for _ in range(4)]
    yield single("LSTM", "normalized", operands, options=table("LSTMOptions", projClip=0.7, **tanh), **runs)

    for variant, outputs in ("int8", None), ("int8_projected", 3):
        hidden = state((2, outputs or 6), "int8", 0.007, -2)
        weights = lstm_weights(data, "int8", 5, 6, outputs, coupled=bool(outputs))
        operands = [data("int8", 2, 9, 5), *weights, hidden, state((2, 6), "int16", 2**-11)]
        inner = [result() for _ in range(4)] + [result("int8", 0.007, 0 if outputs else -2)]
        options = table("UnidirectionalSequenceLSTMOptions", cellClip=2, **tanh)
        yield single("UNIDIRECTIONAL_SEQUENCE_LSTM", variant, operands, result_like(hidden), options, inner, **runs)

    for variant, normalizes, peeps in ("normalized", True, False), ("peepholes", False, True), ("both", True, True):
        hidden = state((2, 8), "int8", 0.007, -2)
        weights = lstm_weights(data, "int8", 5, 8)
        weights[8:11] = [constant(data.array("int16", 8), 2e-5) if peeps else None for _ in range(3)]
        scales = [constant(data.array("int16", 8), 4e-5) if normalizes else None for _ in range(4)]
        operands = [data("int8", 2, 5), *weights, hidden, state((2, 8), "int16", 2**-11), *scales]
        inner = [result("int16", 3e-4 + k * 1e-4) for k in range(4)] + [result("int8", 0.007, -2)]
        options = table("LSTMOptions", cellClip=2, **tanh)
        yield single("LSTM", f"int8_{variant}", operands, result_like(hidden), options, inner, runs=4)


def detection(data):
    corners = data.random.random((40, 2), np.float32)
    boxes, scores = given(np.hstack([corners, corners + 0.4])), given(data.random.random(40, np.float32))
    limits = [30, constant(np.float32(0.3)), constant(np.float32(0.2))]
    yield single("NON_MAX_SUPPRESSION_V4", "", [boxes, scores, *limits], [result("int32"), result("int32")])
    outputs = [result("int32"), result(), result("int32")]
    yield single("NON_MAX_SUPPRESSION_V5", "", [boxes, scores, *limits, constant(np.float32(0))], outputs)
    settings = {"num_classes": 3, "max_detections": 8, "max_classes_per_detection": 1, "detections_per_class": 3}
    settings |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.4}
    settings |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    anchors = constant(np.hstack([corners, np.full((40, 2), 0.3, np.float32)]))
    operands = [data("float32", 1, 40, 4), given(data.random.random((1, 40, 4), np.float32)), anchors]
    for name, changes in ("by_box", {}), ("by_class", {"use_regular_nms": True, "max_detections": 12}):
        options = bytes(flexbuffers.Dumps(settings | changes))
        yield single("TFLite_Detection_PostProcess", name, operands, [result() for _ in range(4)], options)


def handle(name):
    resource = result("resource")
    return resource, Node("VAR_HANDLE", [], [resource], table("VarHandleOptions", sharedName=name))


def accumulator(x, *first):
    """Adds `x` to the variable "total", and gives the sum."""
    (total, find), before, after = handle("total"), result(shape=x.shape), result(shape=x.shape)
    nodes = [find, Node("READ_VARIABLE", [total], [before]), Node("ADD", [before, x], [after])]
    return Graph([*first, *nodes, Node("ASSIGN_VARIABLE", [total, after], [])], outputs=[after])


def initializer(value, *first):
    total, find = handle("total")
    return Graph([*first, find, Node("ASSIGN_VARIABLE", [total, value], [])])


def call_once(subgraph):
    return Node("CALL_ONCE", [], [], table("CallOnceOptions", initSubgraphIndex=subgraph))


def control_flow(data):
    def operation(op, *operands):
        return Graph([Node(op, list(operands), [result(shape=(3,))])])

    x = data("float32", 3)
    node = Node("IF", [given([True]), x], [result()], table("IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=2))
    graphs = [Graph([node]), operation("ADD", x, data.floats(3)), operation("EXP", x)]
    yield Case("if", graphs, more=[[np.array([False]), x.values]])
    options = table("StableHLOCompositeOptions", name="test.exp", decompositionSubgraphIndex=1, compositeAttributes=[0])
    graphs = [Graph([Node("STABLEHLO_COMPOSITE", [x], [result()], options)]), operation("EXP", x)]
    yield Case("stablehlo_composite", graphs, kernels=USUAL_KERNELS)

    count, limit, following, longer = result("int32"), given(np.int32(3)), result("int32"), result()
    carried = [count, limit, x]
    loop = table("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    main = Graph([Node("WHILE", [0, limit, x], [result_like(v) for v in carried], loop)])
    condition = Graph([Node("LESS", [count, limit], [result("bool")])], carried)
    doubling = Node("CONCATENATION", [x, x], [longer], table("ConcatenationOptions"))
    body = Graph([Node("ADD", [count, 1], [following]), doubling], carried, [following, limit, longer])
    yield Case("while_counted", [main, condition, body], more=[[np.array(0, np.int32), x.values]])
    y = given(np.float32([1.5]))
    condition = Graph([Node("LESS", [y, constant(np.float32(100))], [result("bool")])])
    yield Case("while_on_data", [Graph([Node("WHILE", [y], [result()], loop)]), condition, operation("MUL", y, y)])

    yield Case("variable", [accumulator(x, call_once(1)), initializer(data.floats(3))])
    start = result(shape=(3,))
    computed = initializer(start, Node("EXP", [data.floats(3)], [start]))
    yield Case("variable_computed_once", [accumulator(x, call_once(1)), computed])


def open_sizes(data):
    x = data("int8", 1, 5, 6, 3)
    x.fields["shapeSignature"] = [-1, -1, -1, 3]
    weights, features, means = data.weights("int8", (4, 3, 3, 3), 0), wider(x, 2), wider(x, 0.5)
    options = table("Conv2DOptions", padding=SAME, strideH=2, strideW=2)
    nodes = [Node("CONV_2D", [x, weights, data.bias(x, weights, 4)], [features], options)]
    nodes.append(Node("MEAN", [features, [1, 2]], [means], table("ReducerOptions")))
    yield Case("open_image", [Graph(nodes, outputs=[features, means])], more=[[data.array("int8", (3, 8, 1, 3))]])

    x, y = (given(data.array("float32", (1, 4)), fields={"shapeSignature": [-1, 4]}) for _ in range(2))
    total, shape, batch, wanted = result(), result("int32"), result("int32"), result("int32")
    nodes = [
        Node("ADD", [x, y], [total]),
        Node("SHAPE", [total], [shape], table("ShapeOptions", outType=2)),
        Node("STRIDED_SLICE", [shape, [0], [1], [1]], [batch], table("StridedSliceOptions", shrinkAxisMask=1)),
        Node("PACK", [batch, 2, -1], [wanted], table("PackOptions", valuesCount=3)),
        Node("RESHAPE", [total, wanted], [result()]),
    ]
    more = [[data.array("float32", (rows, 4)) for rows in pair] for pair in ((3, 3), (1, 5))]
    yield Case("open_batch", [Graph(nodes)], more=more)

    x = given(data.array("float32", (1, 1, 4)), fields={"shapeSignature": [-1, 1, -1]})
    more = [[data.array("float32", shape)] for shape in ((3, 1, 4), (3, 1, 1))]
    yield single("SQUEEZE", "open", [x], result(shape=(1, 4)), table("SqueezeOptions"), more=more)


def stablehlo(data):
    usual = {"kernels": USUAL_KERNELS}
    for op in "ADD", "MULTIPLY", "MAXIMUM", "MINIMUM":
        yield single(f"STABLEHLO_{op}", "", [data("float32", 2, 3), data("float32", 2, 3)], **usual)
    for op in "AND", "SHIFT_LEFT":
        yield single(f"STABLEHLO_{op}", "", [data("int32", 4), given(np.int32([0, 1, 5, 6]))], **usual)
    x, places = data("float32", 4, 5), given(np.int64([[3], [0]]))
    options = table("StablehloPadOptions", edgePaddingLow=[1, -1], edgePaddingHigh=[0, 2], interiorPadding=[1, 0])
    yield single("STABLEHLO_PAD", "", [x, constant(np.float32(7))], options=options, **usual)
    layout = {"offsetDims": [1], "collapsedSliceDims": [0], "startIndexMap": [0], "indexVectorDim": 1}
    yield single(
        "STABLEHLO_GATHER",
        "",
        [x, places],
        result(shape=(2, 4)),
        options=table("StablehloGatherOptions", sliceSizes=[1, 4], **layout),
        **usual,
    )

    old, new = result(), result()
    bodies = {op: Graph([Node(f"STABLEHLO_{op}", [old, new], [result()])], [old, new]) for op in ("ADD", "MAXIMUM")}
    layout = {"updateWindowDims": [1], "insertedWindowDims": [0], "scatterDimsToOperandDims": [0], "indexVectorDim": 1}
    options = table("StablehloScatterOptions", updateComputationSubgraphIndex=1, **layout)
    for name, body in ("add", bodies["ADD"]), ("replace", Graph([], [old, new], [new])):
        node = Node("STABLEHLO_SCATTER", [x, places, data("float32", 2, 5)], [result()], options)
        yield Case(f"stablehlo_scatter_{name}", [Graph([node]), body], **usual)
    window = {"windowDimensions": [2, 2], "windowStrides": [1, 2], "baseDilations": [2, 1], "windowDilations": [1, 2]}
    options = table("StablehloReduceWindowOptions", padding=[1, 0, 0, 1], bodySubgraphIndex=1, **window)
    for op, start in ("ADD", 0), ("MAXIMUM", -9):
        node = Node("STABLEHLO_REDUCE_WINDOW", [x, constant(np.float32(start))], [result()], options)
        yield Case(f"stablehlo_reduce_window_{op.lower()}", [Graph([node]), bodies[op]], **usual)


def strings(data):
    words, others = given(["cat", "", "naïve", "dog"]), constant(["cat", "x", "naïve", "do"])
    yield single("GATHER", "strings", [others, given(np.int32([2, 0, 2]))], options=table("GatherOptions"))
    yield single("RESHAPE", "strings", [words, [2, 2]])
    yield single("TILE", "strings", [words, [2]])
    for op in "EQUAL", "NOT_EQUAL":
        yield single(op, "strings", [words, others], result("bool"))

    numbers, codes = constant(np.int64([4, -1, 9, 2])), {"string": 5, "int64": 4}
    for keys, values, wanted, fallback in (
        (others, numbers, words, np.int64([77])),
        (numbers, others, given(np.int64([9, 3, 4])), ["?"]),
    ):
        options = table("HashtableOptions", tableId=3, keyDtype=codes[keys.type], valueDtype=codes[values.type])
        handle, found, size = result("resource", shape=(1,)), result(values.type), result("int64")
        opening = Node("HASHTABLE", [], [handle], options)
        nodes = [call_once(1), opening, Node("HASHTABLE_FIND", [handle, wanted, constant(fallback)], [found])]
        main = Graph([*nodes, Node("HASHTABLE_SIZE", [handle], [size])], outputs=[found, size])
        filling = Graph([opening, Node("HASHTABLE_IMPORT", [handle, keys, values], [])])
        yield Case(f"hashtable_of_{keys.type}", [main, filling], kernels=USUAL_KERNELS)


def sloppy(data):
    x, unset = data("uint8", 5), result("float32", 0.09, 121)
    yield Case("type_left_unset", [Graph([Node("ADD", [x, x], [unset]), Node("ADD", [unset, x], [wider(x, 3)])])])
    marked = replace(data("float32", 3), role="state")
    x = data("float32", 3)
    yield Case("input_marked_variable", [Graph([Node("ADD", [x, marked], [result()])], [x, marked])])


FAMILIES = [
    arithmetic,
    activations,
    conversions,
    products,
    blocks,
    windows,
    reductions,
    shapes,
    slices,
    indexing,
    recurrent,
    detection,
    control_flow,
    open_sizes,
    stablehlo,
    strings,
    sloppy,
]


def write_family(family, folder):
    for case in family(Data()):
        case.write(folder)


if __name__ == "__main__":
    for each in FAMILIES:
        write_family(each, Path(sys.argv[1]))
