"""Tensors of strings, the operators on them, and those that look elements up in lists."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

STRING, INT64, FLOAT = TensorProto.STRING, TensorProto.INT64, TensorProto.FLOAT
WORDS = np.array([["a", "", "Straße"], ["a b", "日本語", "🙂"]])
IDENTITY = "g (string[N,M] x) => (string[N,M] y) { y = Identity(x) }"
SPLIT = "g (string[N] x) => (string[N,M] y, int64[N] n) { y, n = StringSplit(x) }"


def one_node(op_type, source, result, domain="", rank=1, **attributes):
    node = helper.make_node(op_type, ["x"], ["y"], domain=domain, **attributes)
    x = helper.make_tensor_value_info("x", source, [None] * rank)
    graph = helper.make_graph([node], "g", [x], [helper.make_tensor_value_info("y", result, None)])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 4)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def lists(isorun, model, **inputs):
    return [y.tolist() for y in isorun.run(model, inputs)]


def agrees(isorun, model, **inputs):
    session = onnxruntime.InferenceSession(isorun.save(model), providers=["CPUExecutionProvider"])
    expected = session.run(None, {name: x.astype(object) if x.dtype.kind == "U" else x for name, x in inputs.items()})
    assert lists(isorun, model, **inputs) == [y.tolist() for y in expected]


@pytest.mark.parametrize("x", [WORDS, WORDS.T, WORDS.astype(">U9"), np.char.encode(WORDS), WORDS[:0]])
def test_numpy_strings_come_back_unchanged(isorun, x):
    [y] = isorun.run(IDENTITY, {"x": x})
    assert y.shape == x.shape
    assert y.tolist() == (np.char.decode(x) if x.dtype.kind == "S" else x).tolist()


def test_bytes_that_are_not_utf8_stay_bytes(isorun):
    x = np.array([[b"\xff\xfe", b"a\0b", b"\xc0\x80", b"\xe2\x82"]])
    assert lists(isorun, IDENTITY, x=x) == [x.tolist()]


def test_tensor_protos_hold_strings(isorun, tmp_path):
    onnx.save_tensor(numpy_helper.from_array(WORDS.astype(object)), tmp_path / "input_0.pb")
    folder, process = isorun.launch(IDENTITY, {}, ["--input-dir", tmp_path, "--format", "pb"])
    assert 'string[2,3]  ["a", "", "Straße", "a b"' in process.stdout
    assert numpy_helper.to_array(onnx.load_tensor(folder / "output_0.pb")).tolist() == WORDS.tolist()


def test_numbers_and_strings_are_not_taken_for_each_other(isorun):
    isorun.refuses(IDENTITY, r"given u8\[1,1,1\], expected string\[N,M\]", {"x": np.ones((1, 1, 1), np.uint8)})
    isorun.refuses("g (string[2] x) => (string[2] y) { y = Relu(x) }", r"tensor of numbers, but is string\[2\]")
    isorun.refuses("g (float[2] x) => (string[2] y) { y = StringConcat(x, x) }", "must hold strings")


def test_moving_and_comparing_strings_needs_no_host_call(isorun):
    model = """g (string[N,3] x, int64[K] i) => (string[?,?] y, bool[?,?] same, int64[2] s, string[?] flat) {
        more = Constant<value = string[1,3] {"a", "much longer than the others", "🙂"}>()
        both = Concat<axis = 0>(x, more)
        same = Equal(both, more)
        none = Constant<value_string = "-">()
        masked = Where(same, none, both)
        turned = Transpose(masked)
        y = Gather(turned, i)
        s = Shape(y)
        all = Constant<value_ints = [-1]>()
        flat = Reshape(both, all)
    }"""
    more = np.array([["a", "much longer than the others", "🙂"]])
    for x, i in ((WORDS, np.array([2, 0, -2])), (WORDS[:0], np.array([1]))):
        both = np.concatenate([x, more])
        y = np.where(both == more, "-", both).T[i]
        expected = [y.tolist(), (both == more).tolist(), list(y.shape), both.ravel().tolist()]
        assert lists(isorun, model, x=x, i=i) == expected
    assert (
        json.loads(isorun.command("inspect", isorun.save(model), "--no-cache", "--json", "-").stdout)["host_operators"]
        == []
    )


def test_a_loop_carries_strings_that_grow(isorun):
    model = """g (string[N] x, int64 n) => (string[N] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, string[N] s) => (bool d, string[N] t) {
            d = Identity(c)
            digit = Cast<to = 8>(i)
            t = StringConcat(s, digit)
        }>
    }"""
    assert lists(isorun, model, x=np.array(["", "é"]), n=np.int64(4)) == [["0123", "é0123"]]


def test_a_string_input_may_have_a_default(isorun):
    model = 'g (string[2] x, string[1] end = {"!"}) => (string[2] y) { y = StringConcat(x, end) }'
    x = np.array(["a", "bc"])
    assert lists(isorun, model, x=x) == [["a!", "bc!"]]
    assert lists(isorun, model, x=x, end=np.array(["..."])) == [["a...", "bc..."]]


def test_splitting_fills_rows_with_empty_strings(isorun):
    x = np.array([" a  b\tc ", "", "  ", "d"])
    assert lists(isorun, SPLIT, x=x) == [[["a", "b", "c"], [""] * 3, [""] * 3, ["d", "", ""]], [3, 0, 0, 1]]
    model = SPLIT.replace("Split", 'Split<delimiter = "--", maxsplit = 2>')
    assert lists(isorun, model, x=np.array(["--a--b--c", "a-"])) == [[["", "a", "b--c"], ["a-", "", ""]], [3, 1]]


def test_normalizing_knows_the_cases_of_unicode(isorun):
    model = one_node("StringNormalizer", STRING, STRING, case_change_action="UPPER", stopwords=["ÉCOLE"])
    assert lists(isorun, model, x=np.array(["école", "grüßen", "день"])) == [["GRÜßEN", "ДЕНЬ"]]
    assert lists(isorun, model, x=np.array(["École"])) == [[""]]
    isorun.refuses(model, r"\(StringNormalizer\): a string is not UTF-8", {"x": np.array([b"a\xff"])})


def test_a_pattern_must_match_the_whole_string_and_be_valid(isorun):
    model = one_node("RegexFullMatch", STRING, TensorProto.BOOL, pattern=r"\p{Greek}+|a.")
    assert lists(isorun, model, x=np.array(["αβ", "aé", "abc", ""])) == [[True, True, False, False]]
    isorun.refuses(one_node("RegexFullMatch", STRING, TensorProto.BOOL, pattern="(a"), r'"\(a" is not valid RE2')


def test_casts_spell_and_read_numbers(isorun):
    x = np.array([0.1, -3, 1e-20, np.inf, -np.inf, np.nan], np.float32)
    spelled = ["0.1", "-3", "1e-20", "INF", "-INF", "NaN"]
    assert lists(isorun, one_node("Cast", FLOAT, STRING, to=STRING), x=x) == [spelled]
    to_float = one_node("Cast", STRING, FLOAT, to=FLOAT)
    isorun.gives(to_float, {"x": np.array([*spelled, "+inf", "1E99"])}, np.append(x, [x[3], x[3]]))
    isorun.refuses(to_float, '"1x" is not a number', {"x": np.array(["1x"])})
    texts = np.array(["9007199254740993", "-7", "100.5"])
    assert lists(isorun, one_node("Cast", STRING, INT64, to=INT64), x=texts) == [[9007199254740993, -7, 100]]


def test_label_encoders_take_the_last_equal_key(isorun):
    keys = [2.5, float("nan"), 0.0, -1.0, 2.5]
    model = one_node("LabelEncoder", FLOAT, STRING, "ai.onnx.ml", keys_floats=keys, values_strings=list("abcde"))
    x = np.array([-np.nan, -0.0, 2.5, -1, 7], np.float32)
    assert lists(isorun, model, x=x) == [["b", "c", "e", "d", "_Unused"]]


def test_label_encoders_search_long_lists(isorun):
    keys = np.random.default_rng(1).permutation(np.arange(-1500, 1500, 3)) << 33
    model = one_node("LabelEncoder", INT64, INT64, "ai.onnx.ml", keys_int64s=keys, values_int64s=range(len(keys)))
    agrees(isorun, model, x=np.arange(-1510, 1510) << 33)


def test_categories_are_mapped_both_ways_and_one_hot(isorun):
    names = {"cats_strings": ["a", "🙂"]}
    pairs = {**names, "cats_int64s": [7, 9]}
    agrees(isorun, one_node("CategoryMapper", STRING, INT64, "ai.onnx.ml", 2, **pairs), x=WORDS)
    agrees(isorun, one_node("CategoryMapper", INT64, STRING, "ai.onnx.ml", **pairs), x=np.array([9, 8, 7]))
    agrees(isorun, one_node("OneHotEncoder", STRING, FLOAT, "ai.onnx.ml", 2, **names), x=WORDS)
    strict = one_node("OneHotEncoder", STRING, FLOAT, "ai.onnx.ml", 2, zeros=0, **names)
    isorun.refuses(strict, "no known category", {"x": WORDS})


def test_classes_may_be_labelled_by_strings(isorun):
    weights = {"coefficients": [1.0, 0.0, 0.0, 1.0, -1.0, -1.0], "intercepts": [0.0] * 3}
    model = one_node(
        "LinearClassifier", FLOAT, STRING, "ai.onnx.ml", 2, classlabels_strings=["a", "bb", "é"], **weights
    )
    x = np.array([[-1, -1], [2, 1], [1, 2]], np.float32)
    assert lists(isorun, model, x=x) == [["é", "a", "bb"]]


@pytest.mark.parametrize(("mode", "source", "shortest"), [("TF", INT64, 1), ("TFIDF", STRING, 1), ("IDF", INT64, 2)])
def test_ngrams_are_counted_with_skips(isorun, mode, source, shortest):
    pool = np.array([0, 2, 0, 1, 2, 2, 1, 0, 0, 1, 2, 1, 1, 1])
    x = np.random.default_rng(1).integers(0, 4, (3, 40))
    model = one_node(
        "TfIdfVectorizer",
        source,
        FLOAT,
        rank=2,
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=3,
        max_skip_count=2,
        ngram_counts=[0, 2, 8],
        ngram_indexes=[6, 0, 1, 5, 4, 3, 2],
        weights=[0.5, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        **({"pool_strings": pool.astype(str).tolist()} if source == STRING else {"pool_int64s": pool}),
    )
    for tokens in (x, x[:1, :2]):
        agrees(isorun, model, x=tokens.astype(str) if source == STRING else tokens)


def test_reports_name_what_runs_on_the_host(isorun, tmp_path):
    module = tmp_path / "split.isorun"
    assert isorun.command("compile", isorun.save(SPLIT), "-t", isorun.device, "-o", module).returncode == 0
    report = isorun.command("inspect", module).stdout
    assert "string[N,M]" in report
    assert ["on", "the", "host", "StringSplit"] in [line.split() for line in report.splitlines()]
    assert "text_split (on the host)" in isorun.command("run", module, "-d", isorun.device, "--profile").stdout
    refusal = isorun.command("run", module, "-d", isorun.device, program="isorun-rt")
    assert refusal.returncode == 2
    assert 'needs the host function "text_split"' in refusal.stderr
