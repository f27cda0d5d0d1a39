"""Quantised products at sizes that fit no tile. Scales are powers of two, so that every way of summing is exact."""

import numpy as np
import pytest
from draws import RANDOM
from onnx import TensorProto, helper, numpy_helper
from test_cpu_schedules import kernels_of

TYPES = {np.uint8: "uint8", np.int8: "int8", np.float32: "float"}


def integers(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def scales(*shape):
    return np.asarray(2.0 ** RANDOM.integers(-8, -5, shape), np.float32)


def model_of(isorun, dtype, declared, result, body, **constants):
    model = isorun.parse(f"g ({TYPES[dtype]}[{','.join(map(str, declared))}] x) => ({result}[] y) {{ {body} }}")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    for name, value in constants.items():
        is_proto = isinstance(value, TensorProto)
        model.graph.initializer.append(value if is_proto else numpy_helper.from_array(np.asarray(value), name))
    return model


def runs_kernel(isorun, model, x, *prefixes):
    if isorun.device not in ("cpu", "sim:x86-64-v3"):
        pytest.skip("the names are those of the cpu device")
    profile = isorun.launch(model, {"x": x}, ["--profile"])[1].stdout
    return any(prefix in profile for prefix in prefixes)


def sums_integers(isorun, model, x):
    return runs_kernel(isorun, model, x, "dot2_", "dot4_", "tiles4_")


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "x_type", "w_type", "w_zeros"),
    [
        (1, 2, 2, np.uint8, np.int8, None),
        (7, 33, 23, np.int8, np.uint8, []),
        (67, 130, 201, np.uint8, np.uint8, [201]),
        ("n", 47, 1160, np.int8, np.int8, None),
    ],
)
def test_integer_products_at_ragged_sizes(isorun, rows, depth, columns, x_type, w_type, w_zeros):
    w, xz = integers(w_type, depth, columns), integers(x_type)
    wz = w_type(0) if w_zeros is None else integers(w_type, *w_zeros)
    model = model_of(isorun, x_type, [rows, depth], "int32", "y = MatMulInteger(x, w, xz, wz)", w=w, xz=xz, wz=wz)
    for count in (0, 1, 4, 41) if rows == "n" else (rows,):
        x = integers(x_type, count, depth)
        isorun.gives(model, {"x": x}, (x.astype(np.int32) - xz) @ (w.astype(np.int32) - wz))
    assert sums_integers(isorun, model, x)


@pytest.mark.parametrize("largest", [64, 65])
@pytest.mark.parametrize(("rows", "x_type"), [(1, np.uint8), (10, np.int8), (63, np.uint8), ("n", np.int8)])
def test_weights_of_seven_bits_are_summed_by_fours(isorun, largest, rows, x_type):
    w, xz = integers(np.int8, 37, 171) // 2, x_type(100)
    w[:, :2] = [largest, -largest]
    model = model_of(isorun, x_type, [rows, 37], "int32", "y = MatMulInteger(x, w, xz)", w=w, xz=xz)
    for count in (1, 5, 38) if rows == "n" else (rows,):
        x = integers(x_type, count, 37)
        x[0] = np.iinfo(x_type).max
        isorun.gives(model, {"x": x}, (x.astype(np.int32) - xz) @ w.astype(np.int32))
    assert largest > 64 or runs_kernel(isorun, model, x, "dot4_", "tiles4_")


@pytest.mark.parametrize(
    ("batch", "rows", "depth", "columns", "x_type", "w_type", "xz", "w_zeros"),
    [
        ([], 32, 32, 64, np.uint8, np.int8, 128, None),
        ([], 33, 67, 65, np.int8, np.int8, -128, None),
        ([], 211, 130, 96, np.uint8, np.uint8, 3, []),
        ([], 40, 257, 203, np.int8, np.uint8, 0, [203]),
        ([2], 35, 61, 160, np.uint8, np.int8, 255, None),
        ([], "seq", 99, 144, np.uint8, np.int8, 77, []),
    ],
)
def test_full_bytes_are_summed_by_their_signs(isorun, batch, rows, depth, columns, x_type, w_type, xz, w_zeros):
    def with_extremes(values):
        """Lines of one extreme, and of both in turn, have the pairs that would saturate."""
        low, high = np.iinfo(values.dtype).min, np.iinfo(values.dtype).max
        for line, pattern in zip(range(values.shape[-2]), ([low], [high], [low, high], [high, low]), strict=False):
            values[..., line, :] = np.resize(pattern, depth)
        return values

    w = with_extremes(integers(w_type, *batch, columns, depth)).swapaxes(-1, -2).copy()
    wz = w_type(0) if w_zeros is None else integers(w_type, *w_zeros)
    declared = [*batch, rows, depth] if rows != "seq" else [1, rows, depth]
    model = model_of(isorun, x_type, declared, "int32", "y = MatMulInteger(x, w, xz, wz)", w=w, xz=x_type(xz), wz=wz)
    for count in (0, 1, 15, 16, 131) if rows == "seq" else (rows,):
        x = with_extremes(integers(x_type, *declared[:-2], count, depth))
        isorun.gives(model, {"x": x}, (x.astype(np.int32) - xz) @ (w.astype(np.int32) - wz))
    assert "dot4_signs" in kernels_of(isorun, model)


def dequantized_product(isorun, x, w, w_scale, axis=1):
    body = f"a = DequantizeLinear(x, one) b = DequantizeLinear<axis={axis}>(w, s) y = MatMul(a, b)"
    return model_of(isorun, np.uint8, x.shape, "float", body, w=w, s=w_scale, one=np.float32(1))


@pytest.mark.parametrize(("depth", "fits"), [(65792, True), (66048, False)])
def test_extreme_values_neither_saturate_nor_overflow(isorun, depth, fits):
    x = np.full((2, depth), 255, np.uint8)
    w = np.tile(np.array([-128, 64, 0], np.int8), (depth, 1))
    model = dequantized_product(isorun, x, w, np.float32(1))
    isorun.gives(model, {"x": x}, (x.astype(np.float64) @ w).astype(np.float32))
    assert sums_integers(isorun, model, x) == fits


@pytest.mark.parametrize("axis", [0, 1])
def test_only_scales_that_are_constant_along_the_sum_leave_it(isorun, axis):
    x, w = integers(np.uint8, 3, 20), integers(np.int8, 20, 20)
    model = dequantized_product(isorun, x, w, scales(20), axis)
    isorun.agrees_with_onnxruntime(model, {"x": x})
    assert sums_integers(isorun, model, x) == (axis == 1)


@pytest.mark.parametrize(
    ("shape", "columns", "window", "groups", "attributes", "dtype", "zero"),
    [
        ([1, 3, 17, 19], 24, 3, 1, "pads=[1,1,1,1], strides=[2,2]", np.uint8, 114),
        ([2, 10, 6, 7], 14, 3, 2, "pads=[2,0,1,2], dilations=[2,1]", np.int8, -128),
        ([1, 8, 2, 2], 40, 5, 1, "pads=[4,4,4,4]", np.uint8, 9),
        (["n", 5, "h", "w"], 9, 3, 1, "pads=[1,1,1,1]", np.uint8, 200),
        ([1, 16, 5, 5], 33, 3, 1, "pads=[1,1,1,1]", np.uint8, 0),
        ([1, 19, 9, 11], 19, 3, 19, "pads=[1,1,1,1]", np.int8, 5),
        ([1, 24, 8, 7], 24, 5, 24, "pads=[2,2,2,2], strides=[2,2]", np.uint8, 0),
    ],
)
def test_convolutions_pad_with_the_zero_point(isorun, shape, columns, window, groups, attributes, dtype, zero):
    body = f"""a = DequantizeLinear(x, s, z) b = DequantizeLinear<axis=0>(w, ws, wz)
        c = Conv<group={groups}, {attributes}>(a, b) y = QuantizeLinear(c, ys, z)"""
    w = integers(np.int8, columns, shape[1] // groups, window, window)
    weights = {"w": w, "ws": scales(columns), "wz": np.zeros(columns, np.int8)}
    model = model_of(
        isorun, dtype, shape, TYPES[dtype], body, s=scales(), z=dtype(zero), ys=np.float32(1 / 8), **weights
    )
    x = integers(dtype, *([2, 5, 4, 13] if "n" in shape else shape))
    isorun.agrees_with_onnxruntime(model, {"x": x})
    assert sums_integers(isorun, model, x) == (groups < columns)


def correlate(x, w):
    """An exact convolution, with one zero of padding all round."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), w.shape[2:], (2, 3))
    return np.tensordot(windows, w, [(1, 4, 5), (1, 2, 3)]).transpose(0, 3, 1, 2).astype(np.int32)


def convolves_exactly(isorun, declared, w, xz, wz, inputs):
    """Gives the model's kernels for AVX2."""
    model = model_of(
        isorun, type(xz), declared, "int32", "y = ConvInteger<pads=[1,1,1,1]>(x, w, xz, wz)", w=w, xz=xz, wz=wz
    )
    for x in inputs:
        isorun.gives(model, {"x": x}, correlate(x.astype(np.float64) - xz, w.astype(np.float64) - wz))
    return kernels_of(isorun, model)


@pytest.mark.parametrize(
    ("declared", "weights", "xz", "wz"),
    [
        ([1, 48, 13, 15], [41, 48, 3, 3], np.uint8(0), np.int8(0)),
        ([2, 208, 9, 11], [32, 208, 3, 3], np.int8(-7), np.uint8(131)),
        ([1, 64, 21, 30], [64, 64, 3, 2], np.uint8(255), np.int8(3)),
        (["n", 32, "h", "w"], [48, 32, 3, 3], np.uint8(114), np.int8(0)),
    ],
)
def test_winograd_of_bytes_is_exact_at_ragged_sizes(isorun, declared, weights, xz, wz):
    shapes = [(1, 32, 1, 1), (2, 32, 5, 23)] if "n" in declared else [declared]
    inputs = [integers(type(xz), *shape) for shape in shapes]
    assert "winograd" in convolves_exactly(isorun, declared, integers(type(wz), *weights), xz, wz, inputs)


@pytest.mark.parametrize(("channels", "fits"), [(912, True), (928, False)])
def test_winograd_of_bytes_is_left_out_where_it_could_overflow(isorun, channels, fits):
    x, w = np.full((1, channels, 12, 12), 255, np.uint8), np.zeros((32, channels, 3, 3), np.uint8)
    assert ("winograd" in convolves_exactly(isorun, x.shape, w, np.uint8(0), np.uint8(255), [x])) == fits


@pytest.mark.parametrize("window", [3, 9])
def test_depthwise_sums_are_exact_at_the_extremes(isorun, window):
    x = np.full((1, 9, window, window), 255, np.uint8)
    w = np.zeros((9, 1, window, window), np.uint8)
    model = model_of(isorun, np.uint8, x.shape, "int32", 'y = ConvInteger<group=9>(x, w, "", z)', w=w, z=np.uint8(255))
    isorun.gives(model, {"x": x}, np.full((1, 9, 1, 1), -255 * 255 * window * window, np.int32))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_vectors_saturate_and_take_nan_as_zero(isorun, dtype):
    x = np.tile(np.array([np.nan, np.inf, -np.inf, 1e20, -129, 255.5, 2.5, -1.5], np.float32), 9)
    model = model_of(
        isorun, np.float32, x.shape, TYPES[dtype], "y = QuantizeLinear(x, s, z)", s=np.float32(1), z=dtype(0)
    )
    limits = np.iinfo(dtype)
    isorun.gives(model, {"x": x}, np.clip(np.rint(np.nan_to_num(x)), limits.min, limits.max).astype(dtype))


def check_narrow_weights(isorun, model, depth, weight_bytes):
    inputs = [{"x": integers(np.int8, rows, depth).astype(np.float32) / 16} for rows in (1, 3, 23)]
    isorun.agrees_with_onnxruntime(model, *inputs)
    assert runs_kernel(isorun, model, inputs[0]["x"], "stream_")
    module = isorun.folder / "narrow.isorun"
    assert isorun.command("compile", isorun.save(model), "-o", module).returncode == 0
    assert module.stat().st_size < 2 * weight_bytes + 60_000


@pytest.mark.parametrize(
    ("bits", "depth", "block", "has_zeros"), [(4, 512, 32, False), (4, 411, 16, True), (8, 300, 64, True)]
)
def test_packed_weights_stay_narrow(isorun, bits, depth, block, has_zeros):
    columns, blocks = 251, -(-depth // block)
    constants = {"w": integers(np.uint8, columns, blocks, block * bits // 8), "s": scales(columns * blocks)}
    if has_zeros:
        constants["z"] = integers(np.uint8, columns * -(-blocks * bits // 8))
    attributes = f"K={depth}, N={columns}, bits={bits}, block_size={block}"
    body = f"y = com.microsoft.MatMulNBits<{attributes}>(x, {','.join(constants)})"
    model = model_of(isorun, np.float32, ["n", depth], "float", body, **constants)
    check_narrow_weights(isorun, model, depth, constants["w"].nbytes)


@pytest.mark.parametrize(
    ("code", "low", "high", "block"),
    [(TensorProto.INT8, -128, 127, 0), (TensorProto.UINT8, 0, 255, 24), (TensorProto.INT4, -8, 7, 32)],
)
def test_dequantized_weights_stay_narrow(isorun, code, low, high, block):
    depth, columns = 333, 187
    shape = [-(-depth // block), columns] if block else [columns]

    def tensor(name, shape):
        return helper.make_tensor(name, code, shape, RANDOM.integers(low, high + 1, shape).ravel().tolist())

    body = f"b = DequantizeLinear<axis={0 if block else 1}, block_size={block}>(w, s, z) y = MatMul(x, b)"
    constants = {"w": tensor("w", [depth, columns]), "s": scales(*shape), "z": tensor("z", shape)}
    model = model_of(isorun, np.float32, ["n", depth], "float", body, **constants)
    check_narrow_weights(isorun, model, depth, depth * columns)


def test_scales_that_follow_from_their_positions(isorun):
    body = "r = Range(one, end, one) s = Cast<to=1>(r) b = DequantizeLinear<axis=1>(w, s) y = MatMul(x, b)"
    w, x = integers(np.int8, 32, 640), np.ones((2, 32), np.float32)
    model = model_of(isorun, np.float32, x.shape, "float", body, w=w, one=np.int64(1), end=np.int64(641))
    isorun.gives(model, {"x": x}, x @ w * np.arange(1, 641, dtype=np.float32))


def test_forms_of_an_entry_point_share_packed_weights(isorun, floats):
    """The last row is one row where the length is assumed positive, and otherwise one or none."""
    body = """length = Shape<end=1>(x) shape = Concat<axis=0>(length, width) rows = Reshape(x, shape)
        last = Slice(rows, start, end) y = MatMul(last, w)"""
    w = floats(128, 2003)
    model = model_of(isorun, np.float32, ["n", 2, 64], "float", body, w=w, width=[128], start=[-1], end=[2**62])
    module = isorun.folder / "forms.isorun"
    assert isorun.command("compile", isorun.save(model), "-o", module).returncode == 0
    assert module.stat().st_size < 1.5 * w.nbytes


@pytest.mark.parametrize("has_float_input", [False, True])
@pytest.mark.parametrize(
    ("shape", "weights", "axis", "body"),
    [
        ([70, 3], [90, 70], 0, "y = MatMul(b, a)"),
        ([3, 70], [90, 70], 0, "y = Gemm<transB=1, alpha=0.5>(a, b)"),
        ([2, 3, 70], [2, 70, 90], 2, "y = MatMul(a, b)"),
        ([5, 70], [70, 1], 1, "y = MatMul(a, b)"),
        ([5, 1], [1, 4100], 1, "y = MatMul(a, b)"),
        ([2, 70], [70, 3, 40], 2, 'y = Einsum<equation="mk,khd->hmd">(a, b)'),
        ([1, 70, 3, 2], [90, 70, 1, 1], 0, "y = Conv<pads=[1,0,0,1]>(a, b)"),
        ([1, 6, 5, 4], [6, 10, 3, 3], 1, "y = ConvTranspose<strides=[2,2]>(a, b)"),
        ([1, 6, 5, 4], [12, 1, 3, 3], 0, "y = Conv<group=6, pads=[1,1,1,1]>(a, b)"),
        ([2, 70], [90, 70], 0, "i = ArgMax<axis=1, keepdims=0>(a) r = Gather(b, i) y = Gemm<transB=1>(r, b)"),
    ],
)
def test_every_arrangement_of_dequantized_weights(isorun, has_float_input, shape, weights, axis, body):
    first = f"d = DequantizeLinear(x, s, z) a = {'Abs' if has_float_input else 'Identity'}(d)"
    constants = {
        "w": integers(np.uint8, *weights),
        "ws": scales(weights[axis]),
        "wz": integers(np.uint8, weights[axis]),
    }
    body = f"{first} b = DequantizeLinear<axis={axis}>(w, ws, wz) {body}"
    model = model_of(isorun, np.int8, shape, "float", body, s=scales(), z=np.int8(-7), **constants)
    isorun.agrees_with_onnxruntime(model, {"x": integers(np.int8, *shape)})


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("outlier", [np.inf, 2.0**60])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_an_outlier_reaches_each_column_by_its_own_4_bit_weight(isorun, rows, outlier, has_zeros):
    codes, zeros = (
        integers(np.uint8, 64, 8, 16),
        integers(np.uint8, 64, 4) if has_zeros else np.full((64, 4), 0x88, np.uint8),
    )
    body = f"y = com.microsoft.MatMulNBits<K = 256, N = 64, bits = 4, block_size = 32>(x, w, s{', z' * has_zeros})"
    model = model_of(isorun, np.float32, [rows, 256], "float", body, w=codes, s=np.ones(512, np.float32), z=zeros)
    x = np.ones((rows, 256), np.float32)
    x[0, 3] = outlier

    def unpacked(packed):
        return np.stack([packed & 15, packed >> 4], -1).reshape(64, 8, -1).astype("f8")

    w = (unpacked(codes) - unpacked(zeros)).reshape(64, 256)
    with np.errstate(invalid="ignore"):
        isorun.gives(model, {"x": x}, (x[:, None] * w).sum(-1).astype(np.float32))
