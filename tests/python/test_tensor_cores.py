"""Products and convolutions on the matrix units of GPUs, at sizes that fit no tile. Real GPUs get larger ones."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from draws import RANDOM
from onnx import numpy_helper

import isorun

SIMULATED = ["sim:sm_90a", "sim:sm_80", "sim:sm_75", "sim:gfx942", "sim:gfx1100", "sim:cooperative"]
NAMES = {np.uint8: "uint8", np.int8: "int8", np.float16: "float16", np.float32: "float"}


@pytest.fixture(params=[*SIMULATED, "vulkan", "cuda"])
def gpu(request):
    if request.param not in SIMULATED and not any(device.id.startswith(request.param) for device in isorun.devices()):
        pytest.skip(f"needs a device for {request.param}")
    return request.param


def is_real(gpu):
    return (
        any(device.id.startswith(gpu) and not device.software for device in isorun.devices()) and gpu not in SIMULATED
    )


def integers(dtype, *shape):
    if dtype == np.float16:
        return RANDOM.integers(-2, 3, shape).astype(dtype)
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def session_of(device, body, result, inputs, weights, declared=None):
    ports = ", ".join(
        f"{NAMES[x.dtype.type]}[{(declared or {}).get(name, ','.join(map(str, x.shape)))}] {name}"
        for name, x in inputs.items()
    )
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> g ({ports}) => ({result}[] y) {{ {body} }}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return isorun.InferenceSession(model, device=device)


def convolve(x, w, stride, padding, dilation):
    """In f64, which holds these sums exactly."""
    spatial = tuple(range(2, x.ndim))
    padded = np.pad(x.astype(np.float64), [(0, 0)] * 2 + [(padding, padding)] * len(spatial))
    spans = [(taps - 1) * dilation + 1 for taps in w.shape[2:]]
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, spatial)
    windows = windows[
        (slice(None),) * 2 + (slice(None, None, stride),) * len(spatial) + (slice(None, None, dilation),) * len(spatial)
    ]
    taps = range(x.ndim, windows.ndim)
    return np.moveaxis(np.tensordot(windows, w.astype(np.float64), ([1, *taps], [1, *spatial])), -1, 1)


@pytest.mark.parametrize(
    ("x_type", "w_type", "is_weight"),
    [(np.uint8, np.int8, True), (np.int8, np.uint8, True), (np.uint8, np.uint8, False)],
)
def test_integer_products_are_exact_for_any_zero_points(gpu, x_type, w_type, is_weight):
    rows, k, columns = (3001, 1000, 1500) if is_real(gpu) else (37, 100, 50)
    x, w, xz, wz = (
        integers(x_type, rows, k),
        integers(w_type, k, columns),
        integers(x_type, 1),
        integers(w_type, columns),
    )
    inputs, weights = {"x": x, "xz": xz}, {"wz": wz}
    (weights if is_weight else inputs)["w"] = w
    session = session_of(gpu, "y = MatMulInteger(x, w, xz, wz)", "int32", inputs, weights, {"x": f"n,{k}"})
    np.testing.assert_array_equal(session.run(None, inputs)[0], (x - xz.astype(float)) @ (w - wz.astype(float)))


@pytest.mark.parametrize(
    ("dtype", "channels", "taps", "stride", "padding", "dilation", "rank", "is_open"),
    [
        (np.uint8, 32, 3, 1, 1, 1, 2, False),
        (np.int8, 64, 3, 2, 2, 2, 2, True),
        (np.uint8, 3, 5, 2, 2, 1, 2, False),
        (np.int8, 40, 4, 1, 7, 3, 1, False),
        (np.float16, 72, 3, 1, 1, 1, 2, True),
        (np.float16, 32, 3, 2, 0, 1, 2, False),
        (np.float16, 32, 3, 1, 1, 1, 3, False),
        (np.float16, 3, 7, 2, 3, 1, 2, False),
    ],
)
def test_convolutions_are_exact_at_their_borders(gpu, dtype, channels, taps, stride, padding, dilation, rank, is_open):
    large = {1: (9001,), 2: (123, 110) if channels == 3 else (61, 56), 3: (13, 20, 24)}
    batch, outputs, sides = (13, 168, large[rank]) if is_real(gpu) else (2, 20, (6, 7, 4)[:rank])
    x, w = (
        integers(dtype, batch, channels, *sides),
        integers(np.int8 if dtype == np.uint8 else dtype, outputs, channels, *[taps] * rank),
    )
    options = f"strides = {[stride] * rank}, pads = {[padding] * 2 * rank}, dilations = {[dilation] * rank}"
    declared = {"x": f"n,{channels},h,w"} if is_open else None
    if dtype == np.float16:
        session = session_of(gpu, f"y = Conv<{options}>(x, w)", "float16", {"x": x}, {"w": w}, declared)
        expected = convolve(x, w, stride, padding, dilation).astype(dtype)
    else:
        zeros = {"xz": integers(dtype), "wz": np.int8(5 if is_open else 0)}
        session = session_of(
            gpu, f"y = ConvInteger<{options}>(x, w, xz, wz)", "int32", {"x": x}, {"w": w, **zeros}, declared
        )
        expected = convolve(x - zeros["xz"].astype(float), w - float(zeros["wz"]), stride, padding, dilation)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], expected)


def test_quantised_layers_give_the_bits_of_the_cpu(gpu):
    rows, k = (20011, 256) if is_real(gpu) else (41, 64)
    body = """a = DequantizeLinear(x, s, z)  b = DequantizeLinear<axis = 1>(w, ws)  c = MatMul(a, b)
              q = QuantizeLinear(c, t, u)  d = DequantizeLinear(q, t, u)  e = Add(d, a)  y = QuantizeLinear(e, t, v)"""
    weights = {"w": integers(np.int8, k, k), "ws": RANDOM.uniform(1e-3, 2e-3, k).astype(np.float32)}
    weights |= {
        "s": np.float32(0.0371),
        "t": np.float32(0.1093),
        "z": np.int8(-77),
        "u": np.uint8(131),
        "v": np.int8(0),
    }
    inputs = {"x": integers(np.int8, rows, k)}
    got, expected = (session_of(device, body, "int8", inputs, weights).run(None, inputs)[0] for device in (gpu, "cpu"))
    assert len(np.unique(expected)) > 100
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("bias", [0.25, np.nan])
def test_signed_outputs_of_a_relu_give_the_bits_of_the_cpu(gpu, bias):
    body = """a = DequantizeLinear(x, s, z)  b = DequantizeLinear(w, ws)  c = Conv<pads = [1, 1, 1, 1]>(a, b, bias)
              q = QuantizeLinear(c, t, z)  d = DequantizeLinear(q, t, z)  y = Conv<pads = [1, 1, 1, 1]>(d, b)"""
    weights = {"w": integers(np.int8, 32, 32, 3, 3), "bias": np.float32([bias] + [0.5] * 31), "z": np.int8(-128)}
    weights |= {"s": np.float32(0.0371), "t": np.float32(0.0493), "ws": np.float32(0.0013)}
    inputs = {"x": integers(np.int8, 1, 32, 5, 6)}
    got, expected = (session_of(device, body, "float", inputs, weights).run(None, inputs)[0] for device in (gpu, "cpu"))
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("gpu", ["cuda", "vulkan", "vulkan:min"])
@pytest.mark.parametrize(("scale", "zero"), [(0.0371, np.uint8(0)), (3.0, np.uint8(131)), (0.7, np.int8(-3))])
def test_quantising_rounds_ties_and_their_neighbours_exactly(gpu, scale, zero):
    if not any(device.id.startswith(gpu.split(":")[0]) for device in isorun.devices()):
        pytest.skip(f"needs a device for {gpu}")
    scale, limits = np.float32(scale), np.iinfo(zero.dtype)
    ties = (np.arange(-400, 400, dtype=np.float32) + 0.5) * scale
    x = (ties.view(np.int32)[:, None] + np.arange(-8, 8, dtype=np.int32)).view(np.float32)
    x[0, :6] = np.inf, -np.inf, 3e38, -3e38, 1e-42, -0.0
    inputs = {"x": np.tile(x, (40 if is_real(gpu) else 1, 1))}
    session = session_of(gpu, "y = QuantizeLinear(x, s, z)", NAMES[zero.dtype.type], inputs, {"s": scale, "z": zero})
    with np.errstate(over="ignore"):
        expected = np.clip(np.rint(inputs["x"] / scale) + zero, limits.min, limits.max)
    np.testing.assert_array_equal(session.run(None, inputs)[0], expected)


def test_products_of_8_bit_floats_keep_their_scales(gpu):
    rows, k, columns = (2100, 4000, 1800) if is_real(gpu) else (33, 72, 40)
    x, w = integers(np.float16, rows, k).astype(np.float32) / 4, integers(np.float16, k, columns)
    scales = (2.0 ** RANDOM.integers(-3, 3, columns)).astype(np.float32)
    body = """q = QuantizeLinear<output_dtype = 17>(x, s)  a = DequantizeLinear(q, s)
              b = DequantizeLinear<axis = 1>(w, ws)  y = MatMul(a, b)"""
    weights = {"w": w.astype(ml_dtypes.float8_e5m2), "ws": scales, "s": np.float32(0.125)}
    session = session_of(gpu, body, "float", {"x": x}, weights)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x @ w.astype(np.float32) * scales)


@pytest.mark.parametrize("order", range(4))
def test_products_in_every_transposition(gpu, order):
    large = [(1, 2051, 1032, 3000), (3, 1096, 2001, 1111), (1, 4104, 520, 1288), (5, 776, 1024, 1032)]
    batch, rows, k, columns = large[order] if is_real(gpu) else (2, 24, 40, 19)
    a, b = integers(np.float16, batch, rows, k), integers(np.float16, batch, k, columns)
    inputs = {"a": a.swapaxes(1, 2).copy() if order & 1 else a, "b": b.swapaxes(1, 2).copy() if order & 2 else b}
    equation = f"{'zki' if order & 1 else 'zik'},{'zjk' if order & 2 else 'zkj'}->zij"
    session = session_of(gpu, f'c = Einsum<equation = "{equation}">(a, b)  y = Relu(c)', "float16", inputs, {})
    expected = np.maximum(a.astype(np.float32) @ b.astype(np.float32), 0).astype(np.float16)
    np.testing.assert_array_equal(session.run(None, inputs)[0], expected)
