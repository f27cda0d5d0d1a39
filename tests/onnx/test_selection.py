"""Operators whose results, and their sizes, depend on the order of the data."""

import numpy as np
import pytest
from draws import RANDOM
from operator_cases import Setting, case, each_form, f, i, model_of, reals


def suppression(name, count, limit, *thresholds, **attributes):
    starts = RANDOM.uniform(0, 10, (2, count, 2))
    boxes = np.float32(np.concatenate([starts, starts + RANDOM.uniform(-2, 2, starts.shape)], axis=2))
    settings = [Setting([limit]), *map(reals, thresholds)]
    return case(name, "NonMaxSuppression", boxes, f(2, 3, count), *settings, **attributes)


CASES = [
    case("ties", "TopK", i(0, 4, 2, 9, 3), Setting([5]), outputs=2, axis=1),
    case("none", "TopK", f(2, 3), Setting([0]), outputs=2),
    case("few_of_many", "TopK", i(0, 900, 2, 2500).astype(np.float32), Setting([7]), outputs=2, largest=0),
    case("equal_to_the_filler", "TopK", np.full(70, -np.inf, np.float32), Setting([1]), outputs=2),
    case("cube", "NonZero", i(0, 2, 3, 4, 5).astype(np.float32)),
    case("nothing", "NonZero", np.zeros((2, 3), bool)),
    case("empty", "NonZero", f(0, 3)),
    case("short_condition", "Compress", f(2, 5, 3), np.array([True, False, True]), axis=-2),
    case("flat", "Compress", f(3, 4), f(12) > 0),
    case("sorted", "Unique", i(-9, 9, 4, 30), outputs=4),
    case("by_first_occurrence", "Unique", i(0, 9, 50).astype(np.float32), outputs=4, sorted=0),
    case("columns", "Unique", i(0, 2, 2, 20, 2), outputs=4, axis=1, sorted=0),
    suppression("several_rounds", 300, 1000, 0.1),
    suppression("stops_at_the_limit", 300, 4, 0.3, 0.5),
    suppression("centred", 20, 9, 0.4, center_point_box=1),
    suppression("all_below_the_threshold", 5, 9, 0.4, 99),
]


@each_form(CASES)
def test_operator_agrees_with_onnxruntime(isorun, node, form):
    isorun.agrees_with_onnxruntime(*model_of(node, form))


@pytest.mark.parametrize(("largest", "order"), [(1, [1, 3, 4, 0, 2]), (0, [2, 0, 4, 1, 3])])
def test_nan_ranks_above_every_number(isorun, largest, order):
    x = np.float32([1, np.nan, -np.inf, np.nan, np.inf])
    isorun.gives(*model_of(("TopK", [x, Setting([5])], 21, [1, 1], {"largest": largest}), "fixed"), x[order], order)


def test_top_k_needs_enough_elements(isorun):
    model, inputs = model_of(("TopK", [f(3), Setting([4])], 21, [1, 1], {}), "open")
    isorun.refuses(model, "top 4 of 3", inputs)


def test_an_empty_result_keeps_its_size_that_depends_on_data(isorun):
    model = "g (bool[3] keep, int64[3, 0] x) => (int64[] y) { y = Compress <axis = 0> (x, keep) }"
    inputs = {"keep": np.array([True, False, True]), "x": np.zeros((3, 0), np.int64)}
    isorun.gives(model, inputs, np.zeros((2, 0), np.int64))


@pytest.mark.parametrize("length", [20, 900])
def test_the_top_of_a_list_whose_length_depends_on_data(isorun, length):
    model = """g (float[n] x, int64[1] k) => (float[] y, int64[] places) <int64[1] two = {2}> {
        some, unused = TopK(x, k)  y, places = TopK<largest = 0>(some, two) }"""
    isorun.agrees_with_onnxruntime(isorun.parse(model), {"x": f(1000), "k": np.int64([length])})
