"""Single operators at the corners that ONNX's own node tests leave out, against ONNX Runtime."""

import re

import numpy as np
from onnx import defs, helper
from operator_cases import Setting, case, each_form, f, i, model_of, reals, weights

END = np.iinfo(np.int64).max


def resize(name, shape, scales=None, sizes=None, coordinates="half_pixel", **attributes):
    inputs = [f(*shape), None, scales and reals(*scales), sizes and Setting(sizes)]
    return case(name, "Resize", *inputs, coordinate_transformation_mode=coordinates, **attributes)


def recurrent(name, op, gates, states, lengths=None, peepholes=False, **attributes):
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    inputs = [f(4, 3, 2), weights(directions, gates * 5, 2), weights(directions, gates * 5, 5)]
    inputs += [weights(directions, gates * 10), lengths and np.int32(lengths)]
    inputs += [f(directions, 3, 5) for _ in range(states)] + [weights(directions, 15)] * peepholes
    return case(name, op, *inputs, outputs=1 + states, hidden_size=5, **attributes)


CASES = [
    case("stretches_both_sides", "Add", f(3, 1, 4), f(2, 1)),
    case("stretches_to_nothing", "Mul", f(0, 4), f(1, 4)),
    case("truncates", "Div", i(-50, 50, 20), np.int64([-7])),
    case("takes_the_divisors_sign", "Mod", i(-50, 50, 4, 5), np.int64([3, -3, 7, -7, 1])),
    case("of_integers", "Pow", i(-4, 5, 12), i(0, 9, 12)),
    case("by_a_constant", "Pow", f(9), Setting(3, np.float32)),
    case("with_crossed_bounds", "Clip", f(9), Setting(0.5, np.float32), Setting(-0.5, np.float32)),
    case("of_three_shapes", "Where", f(3, 1) > 0, f(1, 4), f(2, 1, 1)),
    case("of_large_inputs", "Softplus", np.float32([-200, -20, 0, 20, 200])),
    case("with_tanh", "Gelu", f(30) * 4, approximate="tanh"),
    case("copies_and_infers", "Reshape", f(2, 3, 4), Setting([0, -1, 2])),
    case("across_dimensions", "Reshape", f(6, 1, 10), Setting([4, 1, 15])),
    case("to_a_real_zero", "Reshape", f(0, 3), Setting([3, 0]), allowzero=1),
    case("with_unsorted_axes", "Unsqueeze", f(2, 3), Setting([-1, 0, 2])),
    case("with_unsorted_axes", "Squeeze", f(1, 2, 1, 3, 1), Setting([-1, 0])),
    case("keeps_larger_sizes", "Expand", f(3, 1), Setting([2, 1, 4])),
    case("backwards", "Slice", f(5, 7), *map(Setting, ([-1, 9], [-END, 1], [1, 0], [-3, -1]))),
    case("backwards_from_before_the_start", "Slice", f(5), *map(Setting, ([-9], [-END], [0], [-1]))),
    case("to_nothing", "Slice", f(5, 7), *map(Setting, ([4], [2], [1]))),
    case("past_both_ends", "Slice", f(5, 7), *map(Setting, ([-99, 2], [END, 99], [0, -1], [2, END]))),
    case("unevenly", "Split", f(2, 7), outputs=3, axis=1, num_outputs=3),
    case("with_an_empty_part", "Concat", f(2, 0), f(2, 3), f(2, 1), axis=-1),
    case("zero_times", "Tile", f(2, 3), Setting([0, 2])),
    case("cuts_and_fills", "Pad", f(3, 5), Setting([1, -2, -1, 3]), Setting(7, np.float32)),
    case("reflects", "Pad", f(3, 5), Setting([2, 0, 1, 4]), mode="reflect"),
    case("cuts_then_repeats_the_edge", "Pad", f(3, 5), Setting([0, -2, 2, 2]), mode="edge"),
    case("wraps_some_axes", "Pad", f(3, 5), Setting([2, 3]), None, Setting([-1]), mode="wrap"),
    case("evenly_spaced", "Gather", f(3, 9), Setting([7, 4, 1]), axis=1),
    case("from_the_end", "Gather", f(4, 3), Setting([[0, -1], [-4, 2]])),
    case("of_a_smaller_region", "GatherElements", f(4, 5), i(-5, 5, 2, 7), axis=1),
    case("with_batches", "GatherND", f(2, 3, 4), i(-3, 3, 2, 5, 1), batch_dims=1),
    case("adds_duplicates", "ScatterElements", f(3, 4), i(-4, 4, 3, 9), f(3, 9), axis=1, reduction="add"),
    case("keeps_the_greatest", "ScatterND", f(3, 4), i(-3, 3, 6, 1), f(6, 4), reduction="max"),
    case("downwards", "Range", Setting(9), Setting(-4), Setting(-3)),
    case("of_floats", "Range", *(Setting(v, np.float32) for v in (0.5, 3, 0.75))),
    case("of_nothing", "Range", Setting(4), Setting(1), Setting(1)),
    case("out_of_range", "OneHot", np.int64([0, -1, 7, -9]), Setting(4), reals(2, 5), axis=0),
    case("below_a_diagonal", "Trilu", f(2, 3, 4), Setting(-1), upper=0),
    case("over_far_axes", "ReduceMean", f(3, 4, 5), Setting([-1, 0]), keepdims=0),
    case("of_nothing", "ReduceSum", f(3, 0), Setting([1])),
    case("of_large_inputs", "ReduceLogSumExp", f(3, 4) * 300, Setting([1])),
    case("takes_the_last_tie", "ArgMax", i(0, 2, 4, 9, dtype=np.int32), axis=1, select_last_index=1),
    case("takes_the_first_tie", "ArgMin", i(0, 2, 9, 4, dtype=np.int32), keepdims=0),
    case("backwards_exclusive", "CumSum", i(0, 9, 2, 5, 3), Setting(-2), exclusive=1, reverse=1),
    case("flattens_in_old_opsets", "Softmax", f(2, 3, 4), opset=11),
    case("over_a_middle_axis", "LogSoftmax", f(2, 3, 4) * 50, axis=1),
    case("over_two_axes", "LayerNormalization", f(2, 3, 4) + 5, f(3, 4), f(3, 4), outputs=3, axis=1),
    case("in_one_dimension", "InstanceNormalization", f(2, 3, 5), f(3), f(3)),
    case("of_a_matrix", "BatchNormalization", f(4, 3), f(3), f(3), f(3), np.abs(f(3))),
    case("vector_by_batch", "MatMul", f(4), f(2, 4, 3)),
    case("stretches_batches", "MatMul", f(2, 1, 3, 4), f(5, 4, 2)),
    case("over_nothing", "MatMul", f(3, 0), f(0, 2)),
    case("transposed_and_scaled", "Gemm", f(4, 3), weights(2, 4), f(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("of_three", "Einsum", f(2, 3), f(3, 4), f(4, 2), equation="ij,jk,ki->i"),
    case("implicit_with_ellipsis", "Einsum", f(2, 3, 4), f(1, 4, 5), equation="...ij,...jk"),
    case("diagonal", "Einsum", f(3, 3, 2), equation="iij->ji"),
    case(
        "grouped", "Conv", f(2, 4, 7, 6), weights(6, 2, 3, 2), weights(6), group=2, dilations=[2, 1], pads=[1, 0, 2, 1]
    ),
    case("depthwise", "Conv", f(1, 3, 6, 7), weights(3, 1, 3, 3), group=3, strides=[2, 2], auto_pad="SAME_LOWER"),
    case(
        "in_three_dimensions",
        "Conv",
        f(1, 2, 4, 5, 3),
        weights(3, 2, 2, 3, 1),
        strides=[1, 2, 3],
        auto_pad="SAME_UPPER",
    ),
    case("dilated", "ConvTranspose", f(1, 2, 4, 3), weights(2, 3, 3, 4), strides=[3, 4], dilations=[2, 6]),
    case("grouped", "ConvTranspose", f(2, 4, 5), weights(4, 3, 5), f(6), group=2, strides=[2], pads=[2, 1]),
    case("with_gaps", "ConvTranspose", f(1, 2, 3), weights(2, 1, 2), group=2, strides=[4], output_padding=[3]),
    case("to_a_shape", "ConvTranspose", f(1, 1, 3, 3), weights(1, 2, 3, 3), strides=[2, 2], output_shape=[6, 4]),
    case("with_offsets", "MaxPool", f(2, 2, 5, 6), outputs=2, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 1, 0, 1]),
    case("drops_a_window_in_padding", "MaxPool", f(1, 1, 5), kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1),
    case(
        "counts_padding",
        "AveragePool",
        f(1, 2, 6),
        kernel_shape=[3],
        strides=[2],
        pads=[1, 1],
        ceil_mode=1,
        count_include_pad=1,
    ),
    case("dilated", "AveragePool", f(1, 2, 7, 6), kernel_shape=[3, 2], dilations=[2, 2], pads=[2, 1, 1, 1]),
    case("cubes", "LpPool", f(1, 2, 6), kernel_shape=[3], p=3),
    resize("repeats", (1, 2, 3, 4), scales=(1, 1, 2, 3), coordinates="asymmetric", nearest_mode="floor"),
    resize("rounds_up", (1, 2, 3, 4), scales=(1, 1, 2, 1.5), coordinates="asymmetric", nearest_mode="ceil"),
    case("shrinks_upwards_in_opset_10", "Resize", f(1, 1, 3, 7), reals(1, 1, 1.5, 0.6), opset=10),
    resize("linear", (1, 2, 5, 4), sizes=(1, 2, 3, 9), mode="linear", coordinates="pytorch_half_pixel"),
    resize("to_one", (1, 1, 5, 4), sizes=(1, 1, 1, 7), mode="linear", coordinates="align_corners"),
    resize("cubic", (1, 1, 5, 6), scales=(1, 1, 1.7, 0.6), mode="cubic", exclude_outside=1),
    resize("antialiased", (1, 2, 9, 8), sizes=(1, 2, 4, 3), mode="linear", antialias=1),
    recurrent("with_other_activations", "RNN", 1, 1, direction="bidirectional", activations=["Relu", "Tanh"]),
    recurrent("with_lengths", "GRU", 3, 1, lengths=[4, 1, 3], direction="reverse"),
    recurrent("resets_after", "GRU", 3, 1, direction="bidirectional", linear_before_reset=1),
    recurrent("with_lengths", "LSTM", 4, 2, lengths=[2, 4, 1], direction="bidirectional", peepholes=True),
    recurrent("coupled_and_clipped", "LSTM", 4, 2, input_forget=1, clip=0.7),
]


@each_form(CASES)
def test_operator_agrees_with_onnxruntime(isorun, node, form):
    isorun.agrees_with_onnxruntime(*model_of(node, form))


def test_half_precision_is_summed_in_single(isorun):
    model = """g (float16[1,5000] x) => (float16 mean, float16[1,1] dot) {
        mean = ReduceMean<keepdims = 0>(x)
        dot = Gemm<transB = 1, alpha = 0.0009765625>(x, x)
    }"""
    isorun.gives(model, {"x": np.full((1, 5000), 16, np.float16)}, np.float16(16), np.float16([[1250]]))


def test_widened_integers_keep_their_order_with_constants(isorun):
    model = """g (int32[4] x) => (bool[4] below, bool[4] above) <int64 limit = {3}> {
        wide = Cast<to = 7>(x)
        below = Less(wide, limit)
        above = GreaterOrEqual(wide, limit)
    }"""
    x = np.int32([-(2**31), 2, 3, 2**31 - 1])
    isorun.gives(model, {"x": x}, x < 3, x >= 3)


def test_a_pad_wraps_round_several_times(isorun, floats):
    x = floats(1, 2, 3)
    model = 'g (float[1, 2, 3] x, int64[6] pads) => (float[?, ?, ?] y) { y = Pad<mode = "wrap">(x, pads) }'
    isorun.gives(model, {"x": x, "pads": np.array([2, 5, 0, 3, 1, 7])}, np.pad(x, [(2, 3), (5, 1), (0, 7)], "wrap"))


def test_integer_powers_are_exact(isorun):
    model = "g (int64[5] x, int64[5] y) => (int64[5] z) { z = Pow(x, y) }"
    inputs = {"x": np.int64([3, -1, 2, -1, 0]), "y": np.int64([39, -3, -1, 1 << 40, 0])}
    isorun.gives(model, inputs, np.int64([3**39, -1, 0, 1, 1]))


def test_old_opsets_broadcast_from_an_axis(isorun, floats):
    model = isorun.parse(
        "g (float[2,3,4] x, float[3] y) => (float[2,3,4] z) { z = Sub<broadcast = 1, axis = 1>(x, y) }", 6
    )
    x, y = floats(2, 3, 4), floats(3)
    isorun.gives(model, {"x": x, "y": y}, x - y[:, None])


def test_a_widened_integer_compares_with_a_constant(isorun):
    model = """g (int32[4] x) => (bool[4] less, bool[4] greater) <int64 two = {2}> {
        wide = Cast<to = 7>(x)
        less = Less(wide, two)
        greater = Greater(wide, two)
    }"""
    x = np.array([1, 2, -3, 70000], np.int32)
    isorun.gives(model, {"x": x}, x < 2, x > 2)


def test_every_standard_operator_is_known_from_opset_7_on(isorun):
    schemas = [schema for schema in defs.get_all_schemas_with_history() if not schema.domain]
    for opset in range(7, defs.onnx_opset_version() + 1):
        names = {schema.name for schema in schemas if schema.since_version <= opset} | {"Unheard"}
        graph = helper.make_graph([helper.make_node(name, [], [name]) for name in sorted(names)], "g", [], [])
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
        _, process = isorun.launch(model, {}, [])
        assert re.findall(r"(\w+) \(ai.onnx, opset", process.stderr) == ["Unheard"]
