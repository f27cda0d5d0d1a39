"""What ONNX calls an error fails the run and names its node. ISORUN_DEVICE picks the device."""

import numpy as np
import pytest
from operator_cases import Setting, case, each_form, f, model_of, weights


def ints(*values):
    return np.int64(values)


def grouped(name, last):
    operands = [*[f(1, 1, 8)] * 3, f(1, 1, 4, 8), f(1, 1, 4, 8), np.int32([last]), Setting(4, np.int32)]
    return case(name, "com.microsoft.GroupQueryAttention", *operands, num_heads=1, kv_num_heads=1, outputs=3)


ANGLES = [weights(8, 1), weights(8, 1)]
CACHE = [f(1, 1, 3, 2), f(1, 1, 3, 2)]
CASES = [
    case("past_the_end", "Gather", f(3), ints(0, 3)),
    case("before_the_start", "Gather", weights(3, 40), np.int32([-4, 1])),
    case("one_of_many", "Gather", weights(50, 8), np.int64([*[7] * 5000, 50, *[7] * 3000])),
    case("wraps_to_a_good_one", "Gather", f(3), ints(2**32 + 1)),
    case("", "GatherElements", f(2, 3), ints([0, 1, 2])),
    case("second_coordinate", "GatherND", f(2, 3), ints([1, 3])),
    case("", "ScatterND", f(3), ints([5]), f(1)),
    case("", "ScatterElements", f(3), ints(-4), f(1)),
    case("", "SoftmaxCrossEntropyLoss", f(2, 3), ints(1, 7)),
    case("negative", "NegativeLogLikelihoodLoss", f(2, 3), ints(1, -100), ignore_index=-1),
    case("fused", "com.microsoft.RotaryEmbedding", f(1, 1, 1, 2), ints([8]), *ANGLES),
    case("standard", "RotaryEmbedding", f(1, 1, 1, 2), *ANGLES, ints([8]), opset=23),
    case("", "TensorScatter", f(1, 1, 3, 1), f(1, 1, 2, 1), ints(2), opset=24),
    case("lengths", "Attention", f(1, 1, 1, 2), *CACHE, None, None, None, ints(4), opset=24),
    grouped("overruns_its_cache", 4),
    case("", "LSTM", f(2, 1, 2), weights(1, 4, 2), weights(1, 4, 1), None, np.int32([3]), hidden_size=1),
    case("", "ReverseSequence", f(2, 3), ints(3, 1, 1)),
    case("", "RoiAlign", f(1, 1, 4, 4), abs(f(1, 4)), ints(1)),
    case("", "ai.onnx.ml.ArrayFeatureExtractor", f(2, 3), ints(7)),
    case("", "Div", ints(5, 6), ints(2, 0)),
    case("", "Mod", np.uint8([5, 6]), np.uint8([0, 1])),
]


@each_form(CASES)
def test_the_run_fails(isorun, node, form):
    model, inputs = model_of(node, form)
    operator = node[0].rpartition(".")[2]
    isorun.refuses(model, rf'node "y0" \({operator}\): .*(out of range|division by zero)', inputs)


def test_an_index_that_the_model_computes_is_checked_on_each_trip_of_a_loop(isorun):
    model = """g (int64 trips, float[3] x, int64 start) => (float y) <float zero = {0}, int64 one = {1}> {
        y, left = Loop(trips, , zero, start) <body = b (int64 i, bool go, float sum, int64 at) => (go2, sum2, at2) {
            go2 = Identity(go)  term = Gather(x, at)  sum2 = Add(sum, term)  at2 = Sub(at, one) }> }"""
    inputs = {"trips": np.int64(3), "x": np.float32([1, 2, 4])}
    isorun.gives(model, inputs | {"start": np.int64(2)}, np.float32(7))
    isorun.refuses(model, 'node "term" .*index 3 is out of range', inputs | {"start": np.int64(3)})


def test_a_branch_that_is_not_taken_raises_nothing(isorun):
    model = """g (bool c, float[3] x, int64 at) => (float y) {
        y = If(c) <then_branch = a () => (t) { t = Gather(x, at) },
                   else_branch = b () => (e) { e = ReduceMax<keepdims = 0>(x) }> }"""
    inputs = {"x": np.float32([1, 2, 4]), "at": np.int64(9)}
    isorun.gives(model, inputs | {"c": np.bool_(False)}, np.float32(4))
    isorun.refuses(model, "index 9 is out of range", inputs | {"c": np.bool_(True)})


@pytest.mark.parametrize("row", [6, -7, 2**40])
def test_a_quantised_row_that_is_missing_is_zeros(isorun, row):
    operands = [Setting(np.arange(96).reshape(6, 16), np.uint8), ints(row, 1), weights(6, 2)]
    node = case("", "com.microsoft.GatherBlockQuantized", *operands, block_size=16).values[0]
    rows = isorun.run(*model_of(node, "fixed"))[0]
    assert [bool(row.any()) for row in rows] == [False, True]
