"""Quantised operators of ai.onnx and com.microsoft."""

import numpy as np
from operator_cases import Setting, case, each_form, f, i, model_of, reals, weights


def u8(*shape):
    return i(0, 256, *shape, dtype=np.uint8)


def i8(*shape):
    """Of seven bits, as ONNX Runtime's products saturate on some processors otherwise."""
    return i(-64, 64, *shape, dtype=np.int8)


def held(array):
    return Setting(array, array.dtype)


def how(scale, zero, dtype=np.uint8):
    return Setting(scale, np.float32), Setting(zero, dtype)


def qlinear(name, op, x, **attributes):
    """The scales are as 104 to 57, so no mean of 4, 6, 9 or 30 bytes lies on a tie, where f32's error would decide."""
    return case(name, f"com.microsoft.{op}", x, *how(0.0312, 120), *how(0.0171, 77), **attributes)


def lstm(name, directions, *parameter_shape, **attributes):
    """Has 5 inputs and 3 hidden units."""
    operands = [f(4, 2, 5), held(i8(directions, 5, 12)), held(i8(directions, 3, 12)), weights(directions, 24), None]
    operands += [f(directions, 2, 3), f(directions, 2, 3), None]
    for _ in "WR":
        operands += [held(abs(f(*parameter_shape)) / 64), held(np.zeros(parameter_shape, np.int8))]
    return case(name, "com.microsoft.DynamicQuantizeLSTM", *operands, outputs=3, hidden_size=3, **attributes)


def n_bits(name, bits, zero_points=None, bias=None):
    operands = [f(2, 3, 40), held(u8(5, 3, 2 * bits)), Setting(f(15) / 2**bits, np.float32), zero_points, None, bias]
    return case(name, "com.microsoft.MatMulNBits", *operands, K=40, N=5, bits=bits, block_size=16)


THREE_SCALES = [0.0113, 0.0271, 0.0517]
QUANTIZED_PRODUCT = [u8(2, 5, 19), *how(0.021, 131), held(i8(19, 3)), *how(THREE_SCALES, [1, -2, 3], np.int8)]
BINARY = [u8(3, 1, 5), *how(0.0313, 120), u8(4, 5), *how(0.0117, 31), *how(0.0471, 77)]

CASES = [
    case("saturates", "QuantizeLinear", np.float32([-1e9, -0.5, 0.5, 1.5, 2.5, 1e9]), *how(1, 3, np.int8)),
    case("last_axis", "QuantizeLinear", f(4, 3), *how(THREE_SCALES, [0, 100, 200]), axis=-1),
    case("short_block", "QuantizeLinear", f(2, 5), *how([THREE_SCALES] * 2, i8(2, 3), np.int16), block_size=2),
    case("first_axis", "DequantizeLinear", i8(3, 4), *how(THREE_SCALES, [1, -2, 3], np.int8), axis=0),
    case("biases", "DequantizeLinear", i(-99999, 99999, 3, dtype=np.int32), reals(*THREE_SCALES), axis=0),
    case("both_signs", "DynamicQuantizeLinear", f(7, 33), outputs=3),
    case("zeros", "DynamicQuantizeLinear", np.zeros(4, np.float32), outputs=3),
    case("padded", "ConvInteger", u8(2, 4, 5, 6), held(u8(6, 2, 3, 3)), held(u8()), held(u8()), pads=[1] * 4, group=2),
    case("batched", "MatMulInteger", u8(2, 5, 19), held(i8(19, 3)), held(u8()), held(i8(3))),
    case("by_column", "QLinearMatMul", *QUANTIZED_PRODUCT, *how(0.37, 128)),
    case(
        "by_channel",
        "QLinearConv",
        *[u8(1, 2, 5, 6), *how(0.021, 131), held(i8(3, 2, 3, 3)), *how(THREE_SCALES, [0, 0, 0], np.int8)],
        *[*how(0.37, 128), Setting([900, -4000, 17], np.int32)],
        pads=[1, 0, 1, 2],
    ),
    case(
        "transposed",
        "com.microsoft.QGemm",
        *[u8(5, 19), *how(0.021, 131), held(i8(3, 19)), *how(THREE_SCALES, [0, 0, 0], np.int8)],
        *[Setting([900, -4000, 17], np.int32), *how(0.37, 128)],
        transB=1,
        alpha=0.5,
    ),
    case(
        "biased",
        "com.microsoft.MatMulIntegerToFloat",
        *[u8(2, 5, 19), held(i8(19, 3)), reals(0.02), reals(*THREE_SCALES), held(u8(1)), held(i8(3)), weights(3)],
    ),
    case("biased", "com.microsoft.DynamicQuantizeMatMul", f(5, 19), held(i8(19, 3)), reals(0.02), None, weights(3)),
    n_bits("symmetric", 4),
    n_bits("packed_zero_points", 4, held(u8(10)), bias=weights(5)),
    n_bits("float_zero_points", 4, weights(15)),
    case(
        "reordered",
        "com.microsoft.MatMulNBits",
        *[f(2, 32), held(u8(5, 2, 8)), weights(10), None, Setting(np.arange(32) % 2, np.int32)],
        K=32,
        N=5,
        bits=4,
        block_size=16,
    ),
    case(
        "masked",
        "com.microsoft.QAttention",
        *[u8(2, 3, 8), held(i8(8, 24)), weights(24), reals(0.01), reals(0.01), np.int32([2, 3]), held(u8(1))],
        num_heads=2,
    ),
    n_bits("bytes", 8, held(u8(15))),
    case(
        "packed",
        "com.microsoft.GatherBlockQuantized",
        *[held(u8(6, 16)), i(-6, 6, 2, 3), weights(6, 2), held(u8(6, 1))],
        block_size=16,
    ),
    case("broadcast", "com.microsoft.QLinearAdd", *BINARY),
    case("broadcast", "com.microsoft.QLinearMul", *BINARY),
    case("rescaled", "com.microsoft.QLinearConcat", *how(0.047, 77), u8(2, 5), *BINARY[1:6], axis=0),
    case("broadcast", "com.microsoft.QLinearWhere", f(4, 5) > 0, *BINARY),
    qlinear("sloped", "QLinearLeakyRelu", u8(3, 17), alpha=0.2),
    qlinear("plain", "QLinearSigmoid", u8(3, 17)),
    qlinear("padded", "QLinearAveragePool", u8(1, 2, 5, 6), kernel_shape=[3, 3], pads=[1] * 4),
    qlinear("channels_last", "QLinearGlobalAveragePool", u8(2, 5, 6, 3), channels_last=1),
    lstm("by_tensor", 1, 1),
    lstm("by_column", 2, 2, 12, direction="bidirectional"),
]


@each_form(CASES)
def test_operator_agrees_with_onnxruntime(isorun, node, form):
    isorun.agrees_with_onnxruntime(*model_of(node, form))


def test_quantized_softmax_rounds_the_real_one(isorun):
    x = u8(3, 6)
    node = ("com.microsoft.QLinearSoftmax", [x, *how(1 / 32, 9), *how(1 / 256, 0)], 21, [True], {"opset": 13})
    powers = np.exp(x / 32)
    isorun.gives(*model_of(node, "fixed"), np.uint8(np.rint(256 * powers / powers.sum(-1, keepdims=True))))


def test_quantized_mean_rounds_the_real_one(isorun):
    x = u8(5, 2, 7)
    operands = [x, *how(1 / 32, 120), *how(1 / 64, 77)]
    node = ("com.microsoft.QLinearReduceMean", operands, 21, [True], {"axes": [0, -1], "keepdims": 0})
    isorun.gives(*model_of(node, "fixed"), np.uint8(np.rint((x.mean((0, 2)) - 120) * 2 + 77)))


def test_integer_products_do_not_saturate(isorun):
    model = "g (uint8[1,999] x, int8[999,1] y) => (int32[1,1] z) { z = MatMulInteger(x, y) }"
    inputs = {"x": np.full((1, 999), 255, np.uint8), "y": np.full((999, 1), -128, np.int8)}
    isorun.gives(model, inputs, np.int32([[999 * 255 * -128]]))


def test_scales_must_fit_their_axis(isorun):
    model = "g (int8[2,3] x, float[2] scale) => (float[2,3] y) { y = DequantizeLinear(x, scale) }"
    isorun.refuses(model, "do not broadcast")
