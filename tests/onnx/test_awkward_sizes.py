"""Operators with schedules of their own, at sizes around the edges of their vectors and tiles, fixed and open."""

import itertools

import numpy as np
import pytest
from draws import RANDOM
from onnx import helper
from small_graphs import DEVICE, check, ints, model_of, noise

import isorun as package

FORMS = pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])


@FORMS
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint32, np.int64])
def test_top_k_breaks_ties_by_place(is_open, dtype):
    def expected(x, k):
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        places = np.argsort(-ranks, kind="stable")[:, : k[0]]
        return np.take_along_axis(x, places, 1), places

    feeds = []
    for length in (1, 3, 17, 700, 2051) if is_open else (3, 700):
        x = noise(3, length, dtype=dtype)
        if x.dtype.kind == "f":
            x = x.round(1)
            x[0, ::50], x[0, 1::70], x[1, ::9] = np.nan, np.inf, -np.inf
        x[2] = x[2, 0]
        feeds += [{"x": x, "k": ints(k)} for k in {0, 1, min(5, length), min(40, length), length}]
    check("v, i = TopK(x, k)", feeds, is_open, expected)


def test_a_sort_of_several_tiles():
    x = noise(1, 140001)
    places = np.argsort(x, kind="stable")
    check("v, i = TopK<largest=0>(x, k)", [{"x": x, "k": ints(x.size)}], True, lambda x, k: (x[:, places[0]], places))
    check("v, i = TopK<largest=0>(x, k)", [{"x": x}], True, lambda x: (x[:, places[0]], places), k=ints(x.size))


@pytest.mark.parametrize("scale", [1, 2**40])
def test_unique_integers_that_do_and_do_not_fit_a_word(scale):
    check("a, b, c, d = Unique(x)", [{"x": noise(n, dtype=np.int64) * scale} for n in (1, 33, 500)], True)


@pytest.mark.parametrize("threshold", ["", ", t"])
def test_suppression_over_several_rounds(threshold):
    feeds = []
    for count, limit in itertools.product((1, 33, 128, 300), (0, 3, 150, 2**62)):
        corners = RANDOM.random((2, count, 2), np.float32) * 100
        boxes = np.concatenate([corners + RANDOM.random((2, count, 2), np.float32) * 20, corners], 2)
        scores = noise(2, 3, count) + np.float32([[-9], [0], [1]])
        feeds.append({"x": boxes, "xs": scores, "n": ints(limit)})
    check(f"y = NonMaxSuppression(x, xs, n, o{threshold})", feeds, (1, 2), o=np.float32([0.2]), t=np.float32([0]))


@FORMS
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.float16, np.int64])
def test_transposes(is_open, dtype):
    sides = (1, 3, 5, 16, 37) if is_open else (3, 37)
    feeds = [{"x": noise(2, rows, columns, dtype=dtype)} for rows, columns in itertools.product(sides, repeat=2)]
    check("y = Transpose<perm=[0,2,1]>(x)", feeds, is_open, lambda x: [x.transpose(0, 2, 1)])


@pytest.mark.parametrize("width", [1, 2, 3, 5])
@pytest.mark.parametrize("is_open", [False, (0,)])
def test_maps_with_a_short_last_axis(width, is_open):
    feeds = [{"x": noise(rows, width), "xc": noise(rows, 1)} for rows in (1, 37)]
    check("m = Mul(x, w) s = Sub(m, xc) y = Concat<axis=1>(s, xc)", feeds, is_open, w=noise(width))


@FORMS
@pytest.mark.parametrize("node", ["Softmax(x)", "ArgMin<axis=1>(x)", "ReduceSum(x, one)", "ReduceMax(x, zero)"])
def test_folds_of_short_rows_and_long_columns(is_open, node):
    shapes = [(37, 2), (37, 7), (1, 12), (19, 13), (21, 300), (17, 256)]
    check(f"y = {node}", [{"x": noise(*shape)} for shape in shapes], is_open, None, 1e-5, one=ints(1), zero=ints(0))


@FORMS
def test_axes_that_are_inputs(is_open):
    x = noise(3, 5, 2, 19)
    for count, keeps in ((1, 1), (2, 0), (3, 1)):
        feeds = [{"x": x, "a": ints(*axes)} for axes in itertools.permutations((0, -3, 2, -1), count)]
        check(f"y = ReduceMean<keepdims={keeps}>(x, a)", feeds, is_open, tolerance=1e-5)
    check("y = CumSum<reverse=1>(x, a)", [{"x": x, "a": np.array(a)} for a in range(-4, 4)], is_open, tolerance=1e-5)


def test_an_exponent_that_is_an_input():
    x = np.float32([0, -0.0, 1.5, -2, np.inf, -np.inf, np.nan] * 5)
    feeds = [{"x": x, "e": np.float32([e])} for e in (2, 3, 0.5, 1.7, -2, 0)]
    with np.errstate(all="ignore"):
        check("y = Pow(x, e)", feeds, True, lambda x, e: [np.power(x, np.full_like(x, e[0]))], 1e-6)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_from_inside(mode):
    def expected(x, p):
        return [np.pad(x, p.reshape(2, 2).T, mode)]

    feeds = [{"x": noise(4, width), "p": ints(1, before, 2, 3)} for width in (2, 50) for before in (0, 1, 19)]
    check(f'y = Pad<mode="{mode}">(x, p)', feeds, True, expected)
    pads = ints(1, 2, 0, 1)
    check(f'y = Pad<mode="{mode}">(x, p)', [{"x": noise(4, 50)}], False, lambda x: expected(x, pads), p=pads)


@pytest.mark.parametrize("is_open", [False, (0, 2, 3)])
@pytest.mark.parametrize(
    ("node", "weights"),
    [
        ("MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)", ()),
        ("MaxPool<kernel_shape=[7,5], pads=[3,2,1,2], ceil_mode=1>(x)", ()),
        ("AveragePool<kernel_shape=[5,9], strides=[1,2], pads=[2,4,2,4], ceil_mode=1>(x)", ()),
        ("LpPool<kernel_shape=[5,5], pads=[2,2,2,2]>(x)", ()),
        ("Conv<group=18, pads=[3,3,3,3]>(x, w)", (18, 1, 7, 7)),
        ("Conv<group=18, pads=[6,6,6,6]>(x, w)", (18, 1, 13, 13)),
        ("Conv<group=18, strides=[2,2], pads=[1,1,1,1]>(x, w)", (18, 1, 3, 3)),
        ("Conv<group=6, pads=[1,1,1,1]>(x, w)", (12, 3, 3, 3)),
        ("Conv<pads=[0,2,1,2]>(x, w)", (3, 18, 1, 5)),
        ("Conv<dilations=[9,9], pads=[9,9,9,9]>(x, w)", (5, 18, 3, 3)),
        ("ConvTranspose<group=18, strides=[2,3], pads=[1,0,2,1], output_padding=[1,1]>(x, w)", (18, 1, 4, 5)),
        ("ConvTranspose<strides=[2,2], dilations=[1,2], pads=[1,1,0,1]>(x, w)", (18, 3, 4, 3)),
        ("ConvTranspose(x, w)", (18, 20, 4, 4)),
        ("ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w)", (18, 20, 3, 3)),
    ],
)
def test_windows_over_channels_first_inputs(is_open, node, weights):
    feeds = [{"x": noise(batch, 18, *sides)} for batch, sides in ((2, (3, 2)), (1, (9, 37)))]
    check(f"y = {node}", feeds, is_open, None, 5e-5, w=noise(*weights) if weights else np.float32(0))


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (3, 1), (9, 1), (4, 2), (2, 3)])
def test_overlap_add(stride, dilation):
    blocks = (50 + 3 - 6 * dilation - 1) // stride + 1
    node = f"y = Col2Im<strides=[1,{stride}], dilations=[1,{dilation}], pads=[0,1,0,2]>(x, image, block)"
    check(node, [{"x": noise(2, 28, 3 * blocks)}], (0,), None, 1e-5, image=ints(4, 50), block=ints(2, 7))


@pytest.mark.parametrize("channels", [3, 21])
@pytest.mark.parametrize("ratio", [0, 2])
def test_regions_of_few_and_many_channels(channels, ratio):
    corners = RANDOM.random((5, 2), np.float32) * 14 - 4
    feed = {"x": noise(2, channels, 9, 11), "r": np.hstack([corners, corners * 1.5 + 5]), "i": ints(0, 1, 1, 0, 1)}
    node = f"y = RoiAlign<output_height=3, output_width=2, sampling_ratio={ratio}>(x, r, i)"
    check(node, [feed], (0, 2, 3), tolerance=2e-5)
    check("y = GridSample(x, g)", [{"x": feed["x"], "g": noise(2, 5, 7, 2)}], (2, 3), tolerance=2e-5)


@pytest.mark.parametrize("step", [1, 7919, 2**32, -(2**53)])
def test_keys_that_lie_close_and_far_apart(step):
    keys = np.arange(-100, 400) * step
    node = helper.make_node(
        "LabelEncoder", ["x"], ["y"], domain="ai.onnx.ml", keys_int64s=keys, values_int64s=range(500)
    )
    check([node], [{"x": np.concatenate([keys, keys + 1, keys * 3, ints(-(2**63), 2**63 - 1)])}], True)


@pytest.mark.parametrize(("trees", "targets", "votes"), [(1, 1, 1), (11, 1, 1), (19, 3, 1), (5, 3, 3)])
def test_trees_of_every_test_and_uneven_depth(trees, targets, votes):
    modes = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
    values = np.float32([-np.inf, -1, -0.0, 0, 1, 2, np.inf])
    nodes, leaves = [], []
    for tree in range(trees):
        ends = [0]
        for first in range(1, 2 * (30 - 5 * (tree % 7)), 2):
            split = ends.pop(RANDOM.integers(-min(len(ends), 2), 0))
            test = RANDOM.integers(4), RANDOM.choice(modes), RANDOM.choice(values), RANDOM.integers(2)
            nodes.append((tree, split, *test, first, first + 1))
            ends += [first, first + 1]
        nodes += [(tree, end, 0, "LEAF", 0.0, 0, 0, 0) for end in ends]
        leaves += [(tree, end, (tree + k) % targets, RANDOM.normal()) for end in ends for k in range(votes)]
    names = [
        "treeids",
        "nodeids",
        "featureids",
        "modes",
        "values",
        "missing_value_tracks_true",
        "truenodeids",
        "falsenodeids",
    ]
    columns = [np.array(column).tolist() for column in zip(*sorted(nodes), strict=True)]
    attributes = {f"nodes_{name}": column for name, column in zip(names, columns, strict=True)}
    for name, column in zip(("treeids", "nodeids", "ids", "weights"), zip(*leaves, strict=True), strict=True):
        attributes[f"target_{name}"] = column
    by_id = {node[:2]: node[2:] for node in nodes}
    holds = dict(
        zip(modes, (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal), strict=True)
    )

    def expected(x):
        totals = np.zeros((len(x), targets), np.float32)
        for (row, features), tree in itertools.product(enumerate(x), range(trees)):
            place = 0
            while by_id[tree, place][1] != "LEAF":
                feature, mode, threshold, if_missing, yes, no = by_id[tree, place]
                value = features[feature]
                place = yes if holds[mode](value, threshold) or (if_missing and np.isnan(value)) else no
            for *leaf, target, weight in leaves:
                totals[row, target] += weight * (leaf == [tree, place])
        return [totals]

    node = helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=targets, **attributes)
    check(
        [node],
        [{"x": RANDOM.choice(np.float32([*values, np.nan]), (rows, 4))} for rows in (1, 21)],
        (0,),
        expected,
        1e-5,
    )


def test_draws_follow_the_chances_and_skip_impossible_classes():
    chances = np.zeros((2, 37), np.float32)
    chances[0, [1, 17, 35]] = 0.2, 0.5, 0.3
    chances[1, [0, 36]] = 0.9, 0.1
    with np.errstate(divide="ignore"):
        feed = {"x": np.log(chances)}
    model = model_of([helper.make_node("Multinomial", ["x"], ["y"], sample_size=3001, seed=1.0)], feed, {}, True)
    (draws,) = package.InferenceSession(model, device=DEVICE, cache=False).run(None, feed)
    shares = np.stack([np.bincount(row, minlength=37) for row in draws]) / 3001
    np.testing.assert_array_equal(shares > 0, chances > 0)
    np.testing.assert_allclose(shares, chances, atol=0.04)


@pytest.mark.parametrize("offset", [4, 16, 32, 48])
def test_inputs_that_start_off_a_cache_line(offset):
    memory = np.zeros(4 * 1024 + 128, np.uint8)
    start = -memory.ctypes.data % 64 + offset
    x = memory[start : start + 4096].view(np.float32).reshape(16, 64)
    x[:] = noise(16, 64)
    check("r = Relu(x) y = Add(r, x)", [{"x": x}])


@FORMS
@pytest.mark.parametrize(("axis", "size"), [(0, 3), (1, 1), (1, 2)])
def test_a_sequence_that_a_loop_reads_and_another_joins(is_open, axis, size):
    nodes = f"""s = SplitToSequence<axis={axis}>(x, size) n = SequenceLength(s) e = SequenceEmpty()
        all = Loop(n, , e) <body = g (int64 i, bool c, seq(float[]) old) => (bool d, seq(float[]) new) {{
            d = Identity(c) back = Sub(last, i) item = SequenceAt(s, back) new = SequenceInsert(old, item) }}>
        y = ConcatFromSequence<axis={axis}>(all)"""
    check(nodes, [{"x": noise(7, 5)}, {"x": noise(2, 1)}], is_open, size=np.array(size), last=np.array(-1))


@FORMS
def test_few_and_many_rows_by_a_transposed_input(is_open):
    feeds = [{"x": noise(rows, depth), "xt": noise(37, depth)} for rows in (1, 3, 8, 9) for depth in (5, 77)]
    check("y = Gemm<transB=1>(x, xt, bias)", feeds, is_open, None, 2e-5, bias=noise(37))


def test_running_sums_of_one_wide_row():
    check("y = CumSum(x, a)", [{"x": noise(1, 200)}], a=np.array(0))


def test_running_sums_down_columns_of_any_number():
    check("y = CumSum(x, a)", [{"x": noise(9, n)} for n in (1, 17, 64, 151)], True, None, 1e-5, a=np.array(0))
