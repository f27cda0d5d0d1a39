"""The schedules for targets without workgroups, at sizes that fit no tile, against ONNX Runtime."""

import math

import numpy as np
import pytest
from onnx import numpy_helper
from small_graphs import DEVICE, fixed_model

import isorun as package

SILU = "g = Sigmoid(c) y = Mul(c, g)"


def model_of(isorun, body, declared, **weights):
    model = isorun.parse(f"g (float[{','.join(map(str, declared))}] x) => (float[] y) {{ {body} }}")
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    return model


def channels_last(isorun, body, declared, **weights):
    """`body` makes y from t, which is x with its last dimension moved to second place."""
    rank = len(declared)
    return model_of(isorun, f"t = Transpose<perm={[0, rank - 1, *range(1, rank - 1)]}>(x) {body}", declared, **weights)


def convolution(isorun, floats, declared, columns, window, attributes="", ending="y = Relu(c)", groups=1):
    shape = [columns, declared[-1] // groups, *window]
    pads = [k // 2 for k in window] * 2
    attributes = attributes if "pads" in attributes else f"{attributes} pads={pads}"
    body = f"c = Conv<group={groups}, {attributes}>(t, w, b) {ending}"
    weights = floats(*shape) / np.float32(math.sqrt(math.prod(shape[1:])))
    return channels_last(isorun, body, declared, w=weights, b=floats(columns))


def kernels_of(isorun, model, target="cpu:x86-64-v3", *more):
    """The text of the model's kernels for one profile, so that the choices do not depend on the host."""
    options = ["-t", target, "-o", isorun.folder / "model.isorun", "--dump-ir", isorun.folder, "--no-cache"]
    process = isorun.command("compile", isorun.save(model), *options, *more)
    assert process.returncode == 0, process.stderr
    return (isorun.folder / f"{target.replace(':', '-')}.kernels.txt").read_text()


@pytest.mark.parametrize(
    ("shape", "columns", "window", "attributes"),
    [
        ([1, 13, 15, 70], 41, [3, 3], ""),
        ([2, 37, 30, 24], 24, [3, 3], "pads=[0,2,1,0]"),
        ([4, 2, 30, 64], 32, [3, 3], ""),
        ([1, 11, 12, 64], 48, [5, 5], ""),
        ([3, 101, 67], 50, [5], ""),
        ([1, 21, 9, 64], 64, [3, 1], ""),
        ([1, 23, 37, 64], 64, [3, 3], "dilations=[2,3], pads=[2,3,1,4]"),
        ([2, 203, 64], 64, [3], "dilations=[5], pads=[5,5]"),
        ([2, 3, 11, 14, 32], 72, [3, 3, 3], ""),
        ([1, 13, 4, 15, 48], 64, [3, 2, 3], "dilations=[1,2,1],"),
        ([1, 12, 47, 64], 96, [3, 3], "strides=[2,1],"),
    ],
)
def test_winograd_at_ragged_sizes(isorun, floats, shape, columns, window, attributes):
    model = convolution(isorun, floats, shape, columns, window, attributes)
    isorun.agrees_with_onnxruntime(model, {"x": floats(*shape)})
    assert "winograd" in kernels_of(isorun, model)


@pytest.mark.parametrize("declared", [["N", "H", "W", 32], ["N", 9, 10, 128]])
def test_winograd_at_open_sizes(isorun, floats, declared):
    model = convolution(isorun, floats, declared, 64, [3, 3], ending=SILU)
    sizes = [(1, 1, 1), (2, 5, 23), (1, 30, 19)] if "H" in declared else [(1, 9, 10), (7, 9, 10)]
    inputs = [{"x": floats(*size, declared[-1])} for size in sizes]
    isorun.agrees_with_onnxruntime(model, *inputs)
    assert "winograd" in kernels_of(isorun, model)


@pytest.mark.parametrize(("window", "attributes"), [([3, 3], "dilations=[2,3],"), ([3, 3, 3], "")])
def test_winograd_of_dilated_and_deep_windows_at_open_sizes(isorun, floats, window, attributes):
    model = convolution(isorun, floats, [1, *"DHW"[: len(window)], 32], 64, window, attributes)
    sizes = [(5, 7, 7), (3, 9, 26), (7, 17, 11)]
    isorun.agrees_with_onnxruntime(model, *({"x": floats(1, *size[-len(window) :], 32)} for size in sizes))
    assert "winograd" in kernels_of(isorun, model)


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        "y = MaxPool<kernel_shape=[3,5], pads=[1,3,1,2]>(x)",
        "y = AveragePool<kernel_shape=[2,4], strides=[1,3], pads=[1,2,0,3], ceil_mode=1>(x)",
        "y = Conv<group=2, strides=[2,2], dilations=[1,9], pads=[1,11,1,7]>(x, w)",
    ],
)
def test_windows_along_rows_at_their_edges(isorun, floats, is_open, body):
    constants = {"w": floats(2, 1, 3, 3)} if "Conv" in body else {}
    model = model_of(isorun, body, [1, 2, 4, "W" if is_open else 131], **constants)
    widths = [3, 17, 34, 67, 131] if is_open else [131]
    isorun.agrees_with_onnxruntime(model, *({"x": floats(1, 2, 4, width)} for width in widths))


@pytest.mark.parametrize("declared", [[3, 11, 37], ["N", "R", "L"]])
def test_short_rows_go_through_each_stage_together(isorun, floats, declared):
    model = model_of(isorun, "s = Softmax(x) m = LogSoftmax(s) y = LpNormalization(m)", declared)
    shapes = [(3, 11, 37), (1, 1, 20), (2, 9, 1031)] if "N" in declared else [declared]
    isorun.agrees_with_onnxruntime(model, *({"x": floats(*shape)} for shape in shapes))


@pytest.mark.parametrize(("channels", "columns", "groups"), [(72, 72, 3), (70, 82, 2)])
def test_winograd_in_groups(isorun, floats, channels, columns, groups):
    shape = [2, 19, 22, channels]
    model = convolution(isorun, floats, shape, columns, [3, 3], groups=groups)
    isorun.agrees_with_onnxruntime(model, {"x": floats(*shape)})
    assert "winograd" in kernels_of(isorun, model)


def test_resizing_keeps_its_lanes_along_the_lines(isorun, floats):
    body = 'y = Resize<mode="cubic", antialias=1>(x, "", "", sizes)'
    model = model_of(isorun, body, [1, 3, 90, 75], sizes=np.array([1, 3, 40, 40]))
    isorun.agrees_with_onnxruntime(model, {"x": floats(1, 3, 90, 75)})
    assert "kernel rows" not in kernels_of(isorun, model)


@pytest.mark.parametrize("k", [3, 64, 65, 500])
def test_the_first_of_many_by_a_sampled_limit(isorun, floats, k):
    x = floats(4, 4099)
    x[1].sort()
    x[2], x[3, ::7] = -x[1], -np.inf
    model = model_of(isorun, "y, places = TopK(x, k)", x.shape, k=np.array([k]))
    np.testing.assert_array_equal(isorun.run(model, {"x": x})[0], -np.sort(-x)[:, :k])


def test_a_sum_over_a_flattened_channels_last_image(isorun, floats):
    body = "f = Flatten(t) y = MatMul(f, w)"
    model = channels_last(isorun, body, [7, 3, 5, 12], w=floats(180, 19) / 13)
    isorun.agrees_with_onnxruntime(model, {"x": floats(7, 3, 5, 12)})


@pytest.mark.parametrize("declared", [[2, 17, 1157], ["N", "L", "W"]])
def test_wide_scans(isorun, floats, declared):
    model = model_of(isorun, "y = CumSum<reverse=1, exclusive=1>(x, axis)", declared, axis=np.array(1))
    isorun.agrees_with_onnxruntime(model, {"x": floats(2, 17, 1157)})


@pytest.mark.parametrize(
    ("channels", "attributes", "groups"),
    [(64, "strides=[2,2],", 1), (200, "dilations=[9,9], pads=[9,9,9,9]", 1), (64, "", 16), (5, "", 1)],
)
def test_winograd_leaves_other_convolutions_alone(isorun, floats, channels, attributes, groups):
    shape = [1, 14, 13, channels]
    model = convolution(isorun, floats, shape, 64, [3, 3], attributes, groups=groups)
    isorun.agrees_with_onnxruntime(model, {"x": floats(*shape)})
    assert "winograd" not in kernels_of(isorun, model)


@pytest.mark.parametrize(
    ("shape", "window", "attributes", "ending"),
    [
        ([2, 5, 19, 21], [3, 3], "", "y = Relu(c)"),
        ([1, 9, 23, 331], [5, 5], "strides=[2,2],", SILU),
        ([1, 7, 7, 16], [3, 3], "dilations=[2,3],", "y = Neg(c)"),
        ([3, 50, 12], [7], "", "y = Relu(c)"),
        ([1, 3, 4, 10, 8], [3, 2, 3], "", SILU),
    ],
)
def test_depthwise_runs_at_ragged_sizes(isorun, floats, shape, window, attributes, ending):
    model = convolution(isorun, floats, shape, shape[-1], window, attributes, ending, groups=shape[-1])
    isorun.agrees_with_onnxruntime(model, {"x": floats(*shape)})
    assert "sliding" in kernels_of(isorun, model)


@pytest.mark.parametrize("pool", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,"])
def test_pools_at_open_sizes(isorun, floats, pool):
    body = f"y = {pool} kernel_shape=[3,3], strides=[2,1], pads=[1,1,1,1]>(t)"
    model = channels_last(isorun, body, ["N", "H", "W", "C"])
    isorun.agrees_with_onnxruntime(model, *({"x": floats(*s) - 3} for s in [(1, 1, 1, 1), (2, 6, 19, 203)]))


def test_windows_that_lie_far_apart_fetch_nothing_between_them(isorun, floats):
    body = "s = Slice(x, start, end, axis) y = ReduceSum<keepdims=0>(s, axis)"
    model = model_of(isorun, body, [16, 128, 128], start=[0], end=[3], axis=[1])
    isorun.agrees_with_onnxruntime(model, {"x": floats(16, 128, 128)})
    kernels = kernels_of(isorun, model)
    assert "sliding" in kernels
    assert kernels.count("prefetch") == 0


@pytest.mark.parametrize(
    ("depth", "columns", "ending"), [(33, 77, "y = Relu(c)"), (300, 250, "y = Relu(c)"), (1100, 203, SILU)]
)
def test_one_row_and_many_by_the_same_weights(isorun, floats, depth, columns, ending):
    weights = floats(depth, columns) / np.float32(math.sqrt(depth))
    model = model_of(isorun, f"c = MatMul(x, w) {ending}", ["M", depth], w=weights)
    isorun.agrees_with_onnxruntime(model, *({"x": floats(rows, depth)} for rows in [1, 2, 7, 55, 283]))
    assert "contract_1x" in kernels_of(isorun, model)


def test_joins_and_padding_along_the_last_axis(isorun, floats):
    body = "n = Neg(x) j = Concat<axis=1>(x, w, n) y = Pad(j, pads)"
    model = model_of(isorun, body, [2, "L"], w=floats(2, 11), pads=np.array([0, 3, 0, 5]))
    isorun.agrees_with_onnxruntime(model, *({"x": floats(2, length)} for length in [0, 1, 45, 40_000]))


def test_softmax_keeps_its_powers_in_the_result(isorun, floats):
    model = model_of(isorun, "y = Softmax(x)", [3, "L"])
    isorun.agrees_with_onnxruntime(model, *({"x": floats(3, length)} for length in [1, 32, 197]))


def test_enlarging_an_image_that_is_channels_last(isorun, floats):
    ending = 'y = Resize<mode="linear">(c, "", scales)'
    model = convolution(isorun, floats, [1, 5, 7, 3], 9, [1, 1], ending=ending)
    model.graph.initializer.append(numpy_helper.from_array(np.array([1, 1, 3, 2.5], np.float32), "scales"))
    isorun.agrees_with_onnxruntime(model, {"x": floats(1, 5, 7, 3)})


@pytest.mark.parametrize("declared", [[2, 9, 13, 5], ["N", "H", "W", 5]])
def test_a_convolution_whose_result_is_channels_first(isorun, floats, declared):
    model = convolution(isorun, floats, declared, 37, [3, 3], ending=SILU)
    isorun.agrees_with_onnxruntime(model, {"x": floats(2, 9, 13, 5)})


@pytest.mark.parametrize(("channels", "ending"), [(24, "r = Relu(c)"), (40, "r = Tanh(c)"), (11, "r = Relu(c)")])
def test_phases_of_a_transposed_convolution(isorun, floats, channels, ending):
    body = f"c = ConvTranspose<strides=[2,2]>(t, w, b) {ending} y = Conv(r, v)"
    weights = {"w": floats(6, channels, 2, 2) / 3, "b": floats(channels), "v": floats(3, channels, 1, 1) / 5}
    isorun.agrees_with_onnxruntime(channels_last(isorun, body, [2, 5, 7, 6], **weights), {"x": floats(2, 5, 7, 6)})


@pytest.mark.parametrize("declared", [[3, 131, 45], ["N", "H", "W"]])
def test_transposing_a_line_at_a_time(isorun, floats, declared):
    model = model_of(isorun, "y = Transpose<perm=[2,0,1]>(x)", declared)
    isorun.agrees_with_onnxruntime(model, {"x": floats(3, 131, 45)})


@pytest.mark.parametrize(
    "view", ['v = Pad<mode="reflect">(t, pads)', 'v = Pad<mode="edge">(t, pads)', 'v = Resize(t, "", scales)']
)
def test_windows_over_a_view_with_uneven_steps_read_a_copy(isorun, floats, view):
    constants = {"pads": np.array([0, 0, 2, 1, 0, 0, 1, 2]), "scales": np.array([1, 1, 2, 3], np.float32)}
    body = f"{view} y = Conv<pads=[1,0,0,1]>(v, w)"
    model = channels_last(isorun, body, [2, 7, 9, 5], w=floats(11, 5, 3, 3) / 7, **constants)
    isorun.agrees_with_onnxruntime(model, {"x": floats(2, 7, 9, 5)})
    assert "map" in kernels_of(isorun, model)


def test_winograd_of_16_bit_floats(isorun, floats):
    x, weights = floats(1, 32, 19, 21).astype(np.float16), (floats(40, 32, 3, 3) / 17).astype(np.float16)
    body = "y = Conv<pads=[1,1,1,1]>(x, w)"
    model = isorun.parse(f"g (float16[1,32,19,21] x) => (float16[] y) {{ {body} }}")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    [wide] = isorun.run(model_of(isorun, body, x.shape, w=weights.astype(np.float32)), {"x": x.astype(np.float32)})
    isorun.gives(model, {"x": x}, wide.astype(np.float16))
    assert "winograd" in kernels_of(isorun, model)


@pytest.mark.parametrize("length", [5, "L"])
def test_a_tied_embedding_is_stored_once(isorun, floats, length):
    table = floats(15_013, 71) / 8
    body = "e = Gather(table, ids) h = Tanh(e) t = Transpose(table) y = MatMul(h, t)"
    model = isorun.parse(f"g (int64[{length}] ids) => (float[] y) {{ {body} }}")
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    isorun.agrees_with_onnxruntime(model, {"ids": np.array([0, 15_012, -1, 17, 8191])})
    kernels_of(isorun, model)
    assert (isorun.folder / "model.isorun").stat().st_size < 1.1 * table.nbytes


@pytest.mark.parametrize(
    ("declared", "columns", "window"),
    [([2, 7, 11, 32], 3, [3, 3]), (["N", "H", "W", 16], 2, [5, 3]), ([1, 1, 5, 136], 4, [1, 1])],
)
def test_few_columns_put_the_lanes_along_the_sum(isorun, floats, declared, columns, window):
    model = convolution(isorun, floats, declared, columns, window, ending=SILU)
    shapes = [[1, 1, 1, 16], [2, 23, 37, 16]] if "N" in declared else [declared]
    isorun.agrees_with_onnxruntime(model, *({"x": floats(*shape)} for shape in shapes))
    assert "along_sum" in kernels_of(isorun, model)


@pytest.mark.parametrize(("channels", "window", "stride"), [(32, 3, 2), (16, 4, 3), (20, 3, 2)])
def test_phases_of_a_transposed_convolution_that_lack_taps(isorun, floats, channels, window, stride):
    body = f"c = ConvTranspose<strides=[{stride},{stride}]>(t, w) y = Conv(c, v)"
    weights = {"w": floats(9, channels, window, window) / 5, "v": floats(5, channels, 1, 1) / 5}
    isorun.agrees_with_onnxruntime(channels_last(isorun, body, [2, 5, 7, 9], **weights), {"x": floats(2, 5, 7, 9)})


def test_groups_of_a_convolution_take_turns(isorun, floats):
    model = convolution(isorun, floats, [2, 13, 11, 20], 30, [3, 3], groups=5)
    isorun.agrees_with_onnxruntime(model, {"x": floats(2, 13, 11, 20)})


@pytest.mark.parametrize(("rows", "transposed"), [(389, 0), (401, 1)])
def test_a_large_second_input_is_packed_beforehand(isorun, floats, rows, transposed):
    shape = [531, 523] if transposed else [523, 531]
    model = isorun.parse(
        f"g (float[{rows},523] a, float{shape} b) => (float[] y) {{ y = Gemm<transB={transposed}>(a, b) }}"
    )
    isorun.agrees_with_onnxruntime(model, {"a": floats(rows, 523) / 23, "b": floats(*shape)})
    assert "map" in kernels_of(isorun, model)


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("y = Tile(x, k)", {"k": [1, 1, 2, 3]}),
        ("y = Gather<axis=2>(x, k)", {"k": [1, 0, -1, 1]}),
        ("y = Pad(x, k)", {"k": [0, 0, 1, 9, 0, 0, 0, 5]}),
        ("y = Transpose<perm=[0,1,3,2]>(x)", {}),
        ("t = Transpose<perm=[0,1,3,2]>(x) u = Relu(t) y = Concat<axis=3>(u, t)", {}),
        ("y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)", {}),
        ("y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(x)", {}),
    ],
)
def test_open_lines_of_every_length_around_a_vector(isorun, floats, body, weights):
    model = model_of(isorun, body, [1, 2, "h", "w"], **weights)
    sizes = [(2, 1), (3, 3), (5, 4), (17, 5), (7, 7), (16, 8), (2, 9), (35, 15), (3, 16), (19, 17), (2, 33), (4, 71)]
    isorun.agrees_with_onnxruntime(model, *({"x": floats(1, 2, *size)} for size in sizes))


@pytest.mark.parametrize("declared", [[2, 13, 37], ["b", "m", "k"]])
def test_a_second_operand_that_lies_along_the_sum(isorun, floats, declared):
    batch, _, depth = declared
    model = isorun.parse(
        f"""g (float[{",".join(map(str, declared))}] x, float[{batch},{21 if depth == 37 else "n"},{depth}] z)
        => (float[] y) {{ t = Transpose<perm=[0,2,1]>(z) y = MatMul(x, t) }}"""
    )
    sizes = [(2, 13, 21, 37)] + ([] if depth == 37 else [(1, 2, 1, 7), (1, 7, 16, 16), (1, 3, 50, 1031)])
    inputs = [{"x": floats(b, m, k) / 8, "z": floats(b, n, k)} for b, m, n, k in sizes]
    isorun.agrees_with_onnxruntime(model, *inputs)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint32])
def test_remainders_of_vectors_that_wrap_and_that_do_not(isorun, dtype):
    low = np.iinfo(dtype).min
    a = np.repeat([3, low // 2, low, 6, 7, low, 100], 40).astype(dtype)
    b = np.repeat([7, low + 1, 5, 7, 7, low or 1, 9], 40).astype(dtype)
    name = np.dtype(dtype).name
    model = isorun.parse(f"g ({name}[280] a, {name}[280] b) => ({name}[] y) {{ y = Mod(a, b) }}")
    isorun.gives(model, {"a": a, "b": b}, a % b)


@pytest.mark.parametrize("stride", [1, 2, 3, 4])
@pytest.mark.parametrize("declared", [[2, 9, 5, 13], ["n", 9, "h", "w"]])
def test_results_that_are_stored_by_channel_and_phase(isorun, floats, stride, declared):
    body = f"c = ConvTranspose<strides=[{stride},{stride}]>(x, k) y = Relu(c)"
    model = model_of(isorun, body, declared, k=floats(9, 19, stride, stride))
    shapes = [(2, 9, 5, 13), (1, 9, 7, 1), (1, 9, 2, 67)] if "n" in declared else [declared]
    isorun.agrees_with_onnxruntime(model, *({"x": floats(*shape)} for shape in shapes))


@pytest.mark.parametrize(
    "text", ["y = Gelu(x)", "d = Div(x, root) e = Erf(d) s = Add(e, one) p = Mul(x, s) y = Mul(p, half)"]
)
def test_a_gelu_keeps_the_digits_of_f32_and_its_tails(text):
    x = np.float32([*np.linspace(-7, 7, 3001), -1e30, 1e30, 1e-30, np.inf, np.nan])
    constants = {"root": np.float32(math.sqrt(2)), "one": np.float32(1), "half": np.float32(0.5)}
    model = fixed_model(text, x, constants).SerializeToString()
    (y,) = package.InferenceSession(model, device=DEVICE, cache=False).run(None, {"x": x})
    exact = np.array([value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()])
    assert (abs(y[:-2] - exact[:-2]) <= abs(x[:-2]) * 2**-22).all()
    np.testing.assert_array_equal(y[-5:], np.float32([0, 1e30, 5e-31, np.inf, np.nan]))
