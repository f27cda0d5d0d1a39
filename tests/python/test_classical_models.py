"""Maps and tokens, and the converters that write them, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from folders import COMMAND

import isorun

SCORES = np.float32([[0.25, 0.5, 0.25], [1, 0, 0]])
SENTENCES = np.array([["the  cat, sat", ""], ["naïve café a ünï", "x"]], object)


def parse(text):
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 3, "com.microsoft" : 1]> {text}'
    )


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, list):
        assert [list(row) for row in got] == [list(row) for row in want]
        assert got == [pytest.approx(row, abs=1e-5) for row in want]
    elif want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def assert_agrees(model, *feeds, device="cpu"):
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    session = isorun.InferenceSession(model, device=device)
    for ports in "get_inputs", "get_outputs":
        assert [port.type for port in getattr(session, ports)()] == [port.type for port in getattr(reference, ports)()]
    for feed in feeds:
        for got, want in zip(session.run(None, feed), reference.run(None, feed), strict=True):
            assert_same(got, want)


def zip_map(key, labels, shape="n, 3"):
    return parse(f"g (float[{shape}] x) => (seq(map({key}, float)) y) {{ y = ai.onnx.ml.ZipMap<{labels}>(x) }}")


def test_zip_map_gives_a_list_of_dicts(device):
    assert_agrees(zip_map("int64", "classlabels_int64s = [-5, 6, 70]"), {"x": SCORES}, {"x": SCORES[:0]}, device=device)
    assert_agrees(zip_map("string", 'classlabels_strings = ["a", "b c", "é"]', "3"), {"x": SCORES[0]}, device=device)


def test_a_module_keeps_the_keys(tmp_path, call):
    isorun.compile(zip_map("string", 'classlabels_strings = ["z", "", "a"]')).save(tmp_path / "m.isorun")
    session = isorun.InferenceSession(tmp_path / "m.isorun")
    assert session.run(None, {"x": SCORES[:1]}) == [[{"z": 0.25, "": 0.5, "a": 0.25}]]
    assert 'with the keys "z", "", "a"' in call(COMMAND, "inspect", "m.isorun")


def test_zip_map_needs_a_label_for_each_column():
    with pytest.raises(isorun.Error, match="numbers of labels and of columns"):
        isorun.InferenceSession(zip_map("int64", "classlabels_int64s = [1, 2]"))


@pytest.mark.parametrize(
    ("key", "value", "vocabulary", "given"),
    [
        ("string", "float", 'string_vocabulary = ["a", "c", "b", "c"]', {"c": 8.0, "unknown": 1.0, "a": 4.5}),
        ("int64", "float", "int64_vocabulary = [7, -1, 3]", {3: 2.0, 9: 1.0, -1: 0.5}),
    ],
)
def test_dict_vectorizer(key, value, vocabulary, given, device):
    model = parse(
        f"g (map({key}, {value}) x) => ({value}[1, ?] y) {{ y = ai.onnx.ml.DictVectorizer<{vocabulary}>(x) }}"
    )
    assert_agrees(model, {"x": given}, device=device)
    session = isorun.InferenceSession(model, device=device)
    assert not any(session.run(None, {"x": {}})[0].flat)
    with pytest.raises(isorun.InvalidArgument, match="expected a dict"):
        session.run(None, {"x": [1]})


@pytest.mark.parametrize(
    ("value", "result", "settings", "given"),
    [
        ("float", "float", 'map_form = "DENSE"', {9: 1.5, 2: 2.5, 4: -3.0}),
        ("float", "int64", 'cast_to = "TO_INT64", map_form = "SPARSE", max_map = 6', {5: 1.5, 2: -2.5, 8: 3.0}),
    ],
)
def test_cast_map(value, result, settings, given):
    model = parse(f"g (map(int64, {value}) x) => ({result}[1, ?] y) {{ y = ai.onnx.ml.CastMap<{settings}>(x) }}")
    assert_agrees(model, {"x": given})


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("DictVectorizer<int64_vocabulary = [7, 1, 2]>", ["", "0.5", "25"]),
        ('CastMap<map_form = "SPARSE", max_map = 4>', [0, 0.5, 25, 0]),
        ('CastMap<cast_to = "TO_STRING">', ["0.5", "25"]),
    ],
)
def test_maps_to_strings(node, expected):
    """ONNX Runtime's Python package cannot pass these."""
    session = isorun.InferenceSession(parse(f"g (map(int64, string) x) => (y) {{ y = ai.onnx.ml.{node}(x) }}"))
    assert session.run(None, {"x": {2: "25", 1: "0.5"}})[0].tolist() == [expected]


@pytest.mark.parametrize(
    "settings",
    [
        'tokenexp = "[a-zA-Z0-9_]+", mincharnum = 1, mark = 0',
        'tokenexp = "a|at|[^ ]", mincharnum = 2, mark = 1',
        'tokenexp = ".", mincharnum = 1, mark = 1',
        'separators = [" ", ",|a"], mincharnum = 1, mark = 0',
        'separators = [" +"], mincharnum = 4, mark = 1',
        'separators = [""], mincharnum = 1, mark = 0',
    ],
)
def test_tokenizer(settings):
    node = f'y = com.microsoft.Tokenizer<pad_value = "#", {settings}>(x)'
    feeds = [{"x": SENTENCES}, {"x": np.array([[""]], object)}]
    assert_agrees(parse(f"g (string[n, m] x) => (string[?, ?, ?] y) {{ {node} }}"), *feeds)


@pytest.mark.long
def test_converters_with_their_default_options():
    skl2onnx, lightgbm = pytest.importorskip("skl2onnx"), pytest.importorskip("lightgbm")
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType as Rows
    from skl2onnx.common import data_types as types
    from sklearn import (
        ensemble,
        feature_extraction,
        linear_model,
        naive_bayes,
        neighbors,
        neural_network,
        pipeline,
        svm,
    )

    x = np.random.default_rng(0).standard_normal((60, 4)).astype(np.float32)
    classifiers = [
        linear_model.LogisticRegression(),
        ensemble.RandomForestClassifier(5, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=5),
        svm.SVC(probability=True, random_state=0),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(),
        neural_network.MLPClassifier(8, max_iter=2000, random_state=0),
    ]
    for labels in (x[:, 0] > 0) * 1, np.array(["ant", "bee", "cat"])[x[:, :3].argmax(1)]:
        for classifier in classifiers:
            assert_agrees(skl2onnx.to_onnx(classifier.fit(x, labels), x[:1]), {"X": x}, {"X": x[:1]})
        boosted = lightgbm.LGBMClassifier(n_estimators=5, min_child_samples=2, verbose=-1).fit(x, labels)
        assert_agrees(convert_lightgbm(boosted, initial_types=[("X", Rows([None, 4]))]), {"X": x})
    nearest = neighbors.KNeighborsRegressor().fit(x, x[:, 0])
    assert_agrees(skl2onnx.to_onnx(nearest, x[:1], options={"optim": "cdist"}), {"X": x + 0.1})

    records = [{"a": 1.0, "b": 2.0}, {"b": 3.0, "c": -1.0}]
    model = pipeline.make_pipeline(feature_extraction.DictVectorizer(), linear_model.LogisticRegression())
    record = types.DictionaryType(types.StringTensorType([1]), types.FloatTensorType([1]))
    assert_agrees(skl2onnx.to_onnx(model.fit(records, [0, 1]), initial_types=[("X", record)]), {"X": records[1]})
    texts = np.array(["the cat sat", "a dog ran far"], object)
    model = pipeline.make_pipeline(
        feature_extraction.text.TfidfVectorizer(lowercase=False), naive_bayes.MultinomialNB()
    )
    strings = types.StringTensorType([None])
    assert_agrees(skl2onnx.to_onnx(model.fit(texts, [0, 1]), initial_types=[("X", strings)]), {"X": texts})
