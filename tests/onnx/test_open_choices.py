"""Where ONNX leaves a choice, the answer is what the model's author saw, or else ONNX Runtime's."""

import numpy as np
import pytest
from operator_cases import Setting, case, each_form, f, model_of, reals, weights

CORNERS = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
PROMPT = [f(2, 4, 64), f(2, 4, 32), f(2, 4, 32), f(2, 2, 0, 16), f(2, 2, 0, 16), np.int32([3, 3]), Setting(4, np.int32)]
POSITIONS = [weights(8, 8), weights(8, 8), np.int64([[0, 0, 1, 2], [0, 1, 2, 3]])]
POOLED = [f(1, 1, 2, 2), np.int64([[[[6, 8], [16, 18]]]]), Setting([1, 1, 5, 5])]
HEADS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}

CASES = [
    case("enlarged", "Resize", f(1, 1, 13, 13), None, reals(1, 1, 1.5, 1.5), **CORNERS),
    case("halved", "Resize", f(1, 1, 33, 9), None, reals(1, 1, 0.5, 0.6), **CORNERS),
    case("to_a_shape", "MaxUnpool", *POOLED, kernel_shape=[2, 2], strides=[2, 2]),
    case("first_prompt", "com.microsoft.GroupQueryAttention", *PROMPT, *POSITIONS, do_rotary=1, **HEADS),
    case(
        "more_keys",
        "com.microsoft.MultiHeadAttention",
        f(1, 2, 64),
        f(1, 5, 64),
        f(1, 5, 64),
        num_heads=4,
        unidirectional=1,
    ),
    case(
        "empty",
        "LSTM",
        f(2, 2, 3),
        weights(1, 8, 3),
        weights(1, 8, 2),
        None,
        np.int32([0, 2]),
        f(1, 2, 2),
        outputs=2,
        hidden_size=2,
    ),
    case("negative", "Cast", np.float32([-1, -2.5, 255.9, 256, 300]), to=2),
    case("at_run_time", "Range", *map(np.float32, [0, 1, 0.01])),
]


@each_form(CASES)
def test_operator_agrees_with_onnxruntime(isorun, node, form):
    isorun.agrees_with_onnxruntime(*model_of(node, form))


def test_a_range_of_constants_is_as_long_as_pytorch_makes_it(isorun):
    model = "g () => (float[] y) <float a = {0}, float b = {1}, float c = {0.01}> { y = Range(a, b, c) }"
    assert isorun.run(model, {})[0].shape == (100,)


def test_the_angle_of_zero_is_zero(isorun):
    model = """g (float[4] im, float[4] re) => (float[4] y, float[4] q) {
        slope = Div(im, re)  y = Atan(slope)  q = Div(im, re) }"""
    im, re = np.float32([0, 1, np.nan, -1]), np.float32([0, 0, 0, 1])
    angles = np.float32([0, np.pi / 2, np.nan, -np.pi / 4])
    isorun.gives(model, {"im": im, "re": re}, angles, np.float32([np.nan, np.inf, np.nan, -1]))


def normalised(x):
    x = x.astype(np.float64)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


@pytest.mark.parametrize("square", ["Pow(centred, two)", "Mul(centred, centred)"])
def test_a_norm_spelt_out_in_f16_does_not_overflow(isorun, floats, square):
    model = f"""g (float16[3,64] x) => (float16[3,64] y)
        <int64[1] last = {{-1}}, float e = {{1e-5}}, float t = {{2}}> {{
        epsilon = CastLike(e, x)  two = CastLike(t, x)  mean = ReduceMean(x, last)  centred = Sub(x, mean)
        squares = {square}  variance = ReduceMean(squares, last)  safe = Add(variance, epsilon)
        deviation = Sqrt(safe)  y = Div(centred, deviation) }}"""
    x = floats(3, 64).astype(np.float16)
    x[1, 5], x[2, 9] = 300, -9000
    isorun.gives(model, {"x": x}, normalised(x).astype(np.float16))


def test_a_norm_gives_the_type_of_its_scale(isorun, floats):
    x, scale = floats(2, 8).astype(np.float16), floats(8)
    model = "g (float16[2,8] x, float[8] scale) => (float[2,8] y) { y = LayerNormalization(x, scale) }"
    isorun.gives(model, {"x": x, "scale": scale}, (normalised(x) * scale).astype(np.float32))


def test_a_leaf_that_votes_twice_for_a_class_counts_as_in_onnxruntime(isorun):
    """skl2onnx's decision_leaf gives each class's vote the leaf's number, and all of them the same class."""
    tree = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.0, 0, 0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "class_treeids": [0] * 6,
        "class_nodeids": [1, 1, 1, 2, 2, 2],
        "class_ids": [1, 1, 1, 2, 2, 2],
        "class_weights": [1.0] * 6,
        "classlabels_int64s": [0, 1, 2],
    }
    node = case("", "ai.onnx.ml.TreeEnsembleClassifier", np.float32([[-1], [1]]), outputs=2, **tree)
    isorun.agrees_with_onnxruntime(*model_of(node.values[0], "fixed"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("opset", [11, 21])
def test_a_log_softmax_that_is_spelt_out_keeps_small_terms(isorun, dtype, opset):
    name = "float" if dtype == np.float32 else "double"
    total = "ReduceSum(e, last)" if opset >= 13 else "ReduceSum<axes = [-1]>(e)"
    model = f"""g ({name}[4,3] x) => ({name}[4,1] y) <int64[1] last = {{-1}}> {{
        e = Exp(x)  s = {total}  y = Log(s) }}"""
    x = np.array([[0, -40, -41], [-40, 0, 0], [-50, -51, -52], [-np.inf] * 3], dtype)
    (y,) = isorun.run(isorun.parse(model, opset), {"x": x})
    np.testing.assert_allclose(y[:, 0], np.logaddexp.reduce(x.astype(np.float64), -1), rtol=1e-6)


def test_a_branch_reads_a_sum_whose_logarithm_is_taken(isorun):
    model = """g (float[2] x, bool c) => (float[1] y, float[1] z) { s = ReduceSum(x)  y = Log(s)
        z = If(c) <then_branch = t () => (float[1] a) { a = Neg(s) },
                   else_branch = e () => (float[1] b) { b = Abs(s) }> }"""
    isorun.gives(model, {"x": np.float32([1, 2]), "c": np.array(True)}, np.log(np.float32([3])), np.float32([-3]))
