"""How a model file is read: graph structure, functions, open sizes, stored tensors and refusals."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

REFUSALS = Path(__file__).parents[3] / "shared/cases/refusals"
SCALE = "g (float[2] x) => (float[2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }"
ONES = {"x": np.float32([1, 1])}


def test_nodes_may_come_in_any_order(isorun):
    model = """g (bool c, float[2] x) => (float[2] z) {
        z = If(c) <then_branch = t () => (float[2] a) { a = Neg(y) }, else_branch = e () => (float[2] b) { b = Abs(y) }>
        y = Add(x, x)
    }"""
    isorun.gives(model, {"c": True, **ONES}, np.float32([-2, -2]))


def test_a_long_chain_in_reverse_order_needs_no_deep_recursion(isorun):
    length = 100_000
    model = isorun.parse(f"g (float[2] x) => (float[2] v{length}) {{ v0 = Neg(x) }}")
    model.graph.node.extend(helper.make_node("Identity", [f"v{n - 1}"], [f"v{n}"]) for n in range(length, 0, -1))
    isorun.gives(model, ONES, np.float32([-1, -1]))


def test_functions_pass_attributes_on_and_have_defaults(isorun):
    model = """g (float[2] x) => (float[2] y, float[2] z) {
        y = local.outer<slope = 0.5>(x)
        z = local.outer(x)
    }
    <domain: "local", opset_import: ["" : 21, "local" : 1]>
    outer <slope> (a) => (b) { negative = Neg(a)  b = local.inner<leak: float = @slope>(negative) }
    <domain: "local", opset_import: ["" : 21]>
    inner <leak: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @leak>(a) }"""
    isorun.gives(model, ONES, np.float32([-0.5, -0.5]), np.float32([-0.25, -0.25]))


def test_a_recursive_function_is_refused(isorun):
    model = """g (float[2] x) => (float[2] y) { y = local.f(x) }
    <domain: "local", opset_import: ["local" : 1]> f (a) => (b) { b = local.f(a) }"""
    isorun.refuses(model, "recursive")


def test_a_repeated_dimension_name_is_only_a_hint(isorun, floats):
    model = "g (float[n,n] x, float[n] y) => (float[?,?] z) { z = Add(x, y) }"
    shapes = [((3, 3), 3), ((2, 3), 3), ((2, 3), 1), ((2, 1), 4)]
    isorun.agrees_with_onnxruntime(model, *({"x": floats(*x), "y": floats(y)} for x, y in shapes))
    isorun.refuses(model, r'node "z" \(Add\): shapes \[2,3\] and \[2\] do not', {"x": floats(2, 3), "y": floats(2)})


def test_sizes_that_break_the_likely_form_take_the_general_one(isorun, floats):
    model = (
        """g (float[n] x) => (float[?] y) <int64[1] start = {2}, int64[1] end = {-1}> { y = Slice(x, start, end) }"""
    )
    isorun.agrees_with_onnxruntime(model, *({"x": floats(n)} for n in (9, 3, 2, 1, 0)))


def test_a_mask_need_not_be_as_long_as_the_cache_and_the_new_tokens(isorun, floats):
    model = """g (float[past] cache, float[new] x, float[total] mask) => (float[?] y) {
        all = Concat<axis = 0>(cache, x)
        y = Add(all, mask)
    }"""
    sizes = [(3, 2, 5), (0, 2, 2), (3, 2, 1), (0, 1, 4)]
    isorun.agrees_with_onnxruntime(
        model, *({"cache": floats(p), "x": floats(n), "mask": floats(t)} for p, n, t in sizes)
    )


def test_a_computed_size_of_zero_copies_the_inputs_size(isorun, floats):
    model = """g (float[a,b] x, float[c,d] like) => (float[?,?] y) { s = Shape(like)  y = Reshape(x, s) }"""
    shapes = [((0, 3), (0, 5)), ((2, 3), (0, 3)), ((2, 3), (0, 0)), ((2, 3), (3, 2))]
    isorun.agrees_with_onnxruntime(model, *({"x": floats(*x), "like": floats(*like)} for x, like in shapes))


def test_an_empty_inputs_own_size_of_zero_never_copies_another(isorun, floats):
    model = """g (float[1,n,4] x) => (float[?,?] y) <int64[1] rest = {-1}> {
        n = Shape<start = 1, end = 2>(x)
        s = Concat<axis = 0>(n, rest)
        y = Reshape(x, s)
    }"""
    isorun.agrees_with_onnxruntime(model, {"x": floats(1, 3, 4)})
    isorun.refuses(model, "the input is empty.*allowzero", {"x": floats(1, 0, 4)})


def test_lists_of_axes_and_sizes_may_have_an_open_length(isorun, floats):
    model = """g (float[2,3,4] x, int64[a] axes, int64[s] shape) => (float[?,?,?] sums, float[?,?] flat) {
        sums = ReduceSum(x, axes)
        flat = Reshape(x, shape)
    }"""
    inputs = [{"x": floats(2, 3, 4), "axes": np.int64(axes), "shape": [4, -1]} for axes in ([], [1], [2, 0])]
    isorun.agrees_with_onnxruntime(model, *inputs)
    isorun.agrees_with_onnxruntime(model, {**inputs[0], "shape": [24]})
    isorun.refuses(model, r"\(Reshape\): input 1 cannot have 17 elements", {**inputs[0], "shape": [24] + [1] * 16})


def test_an_open_length_may_set_the_rank_of_an_inner_value(isorun, floats):
    model = """g (float[2,3,4] x, int64[a] axes) => (float[?] y) <int64[1] flat = {-1}> {
        sums = ReduceSum<keepdims = 0>(x, axes)
        y = Reshape(sums, flat)
    }"""
    isorun.agrees_with_onnxruntime(model, *({"x": floats(2, 3, 4), "axes": np.int64(a)} for a in ([], [1], [2, 0])))


def test_an_open_length_in_a_function_settles_the_rank_of_an_output(isorun, floats):
    model = """g (float[2,3,4] x, int64[a] axes) => (float[?,?] y) { sums = local.Sum(x, axes)  y = Neg(sums) }
    <domain: "local", opset_import: ["" : 21]>
    Sum (x, axes) => (y) { y = ReduceSum<keepdims = 0>(x, axes) }"""
    x = floats(2, 3, 4)
    isorun.gives(model, {"x": x, "axes": [1]}, -x.sum(1))
    isorun.gives(model, {"x": x, "axes": [0, 1]}, -x.sum((0, 1)))


def test_an_input_with_an_initializer_may_be_replaced(isorun):
    model = isorun.parse(SCALE)
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2]))
    isorun.gives(model, ONES, np.float32([2, 3]))
    isorun.gives(model, {**ONES, "w": np.float32([4, 5])}, np.float32([4, 5]))


def test_options_must_name_what_the_model_has(isorun):
    model = "g (float[batch,2] x) => (float[batch,2] y) { y = Neg(x) }"
    assert isorun.run(model, {}, "--dim", "batch=3")[0].shape == (3, 2)
    isorun.refuses(model, 'no input has a dimension named "bach"; the names are: batch', {}, "--dim", "bach=3")
    isorun.refuses(model, r"\[3,4\], does not fit the model's \[\?,2\]", {}, "--shape", "x=3x4")


@pytest.mark.parametrize(
    ("code", "values"),
    [
        ("INT4", [-8, 7, -1]),
        ("UINT2", [3, 0, 1, 2, 3]),
        ("FLOAT16", [1.5, -2]),
        ("UINT64", [1 << 40]),
        ("BOOL", [1, 0]),
    ],
)
def test_tensors_stored_in_typed_fields_are_decoded(isorun, code, values):
    model = isorun.parse("g () => (float[?] y) { y = Cast<to = 1>(w) }")
    model.graph.initializer.append(helper.make_tensor("w", getattr(TensorProto, code), [len(values)], values))
    isorun.gives(model, {}, np.float32(values))


def test_sparse_initializers_are_made_dense(isorun):
    model = isorun.parse("g () => (float[2,2] y) { y = Identity(w) }")
    values, places = (
        numpy_helper.from_array(np.float32([5, 6]), "w"),
        numpy_helper.from_array(np.int64([[0, 1], [1, 0]])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 2]))
    isorun.gives(model, {}, np.float32([[0, 5], [6, 0]]))


def save_with_external_weights(isorun, path, location):
    model = isorun.parse(SCALE)
    weight = model.graph.initializer[0]
    weight.ClearField("float_data")
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    weight.external_data.add(key="offset", value="4")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_is_found_through_the_links_of_a_model_cache(isorun, tmp_path):
    save_with_external_weights(isorun, tmp_path / "blobs/1", "weights.bin")
    np.float32([0, 7, 8]).tofile(tmp_path / "blobs/2")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/weights.bin").symlink_to("../blobs/2")
    isorun.gives(tmp_path / "snapshot/model.onnx", ONES, np.float32([7, 8]))


@pytest.mark.parametrize(("model_store", "data_store"), [("blobs/1a", "blobs/2b"), ("blobs/1a", "models--m/blobs")])
def test_a_model_cache_may_keep_its_files_in_several_stores(isorun, tmp_path, model_store, data_store):
    snapshot = tmp_path / "models--m/snapshots/main/onnx"
    for folder in snapshot, tmp_path / model_store, tmp_path / data_store:
        folder.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(save_with_external_weights(isorun, tmp_path / model_store / "1", "w.bin"))
    for data in tmp_path / data_store / "2", tmp_path / "token":
        np.float32([0, 7, 8]).tofile(data)
    (snapshot / "w.bin").symlink_to(tmp_path / data_store / "2")
    isorun.gives(snapshot / "model.onnx", ONES, np.float32([7, 8]))
    (snapshot / "w.bin").unlink()
    (snapshot / "w.bin").symlink_to(tmp_path / "token")
    isorun.refuses(snapshot / "model.onnx", "outside the model's folder", ONES, "--no-cache")


@pytest.mark.parametrize("location", ["../other.bin", "a/../../other.bin", "{folder}/other.bin", "link.bin"])
def test_external_data_cannot_leave_the_models_folder(isorun, tmp_path, location):
    np.float32([0, 7, 8]).tofile(tmp_path / "other.bin")
    path = save_with_external_weights(isorun, tmp_path / "model/model.onnx", location.format(folder=tmp_path))
    (tmp_path / "model/link.bin").symlink_to("../other.bin")
    isorun.refuses(path, "outside the model's folder")


def test_all_unsupported_operators_are_listed_at_once(isorun):
    model = "g (float[2] x) => (float[2] c) { a = Foo(x)  b = local.Bar(a)  c = Foo(b) }"
    isorun.refuses(model, r'(?s)Bar \(local, opset 1\) in node "b".*Foo \(ai.onnx, opset 21\) in nodes "a", "c"')


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[fc1] y = MatMul(x, x)", r'model.onnx: node "fc1" \(MatMul\): inner sizes differ: \[3,4\] x \[3,4\]'),
        ("y = Add(x, ghost)", 'its input "ghost" is not defined'),
        ("a = Neg(y)  y = Neg(a)", "cycle"),
        ("y = Neg(x)  y = Abs(x)", '"y" is already defined'),
        ("y = Softmax<axis = 2>(x)", "axis 2 is out of range for 2 dimensions"),
        ("n = Cast<to = 7>(x)  y = Add(x, n)", "element types differ: f32 and i64"),
        ("s = Constant<value_ints = [5, -1]>()  y = Reshape(x, s)", r"cannot reshape \[3,4\] to \[5,-1\]"),
        ("k = Constant<value_int = 3>()  y = Gather(x, k)", "index 3 is out of range for a dimension of size 3"),
        ('y = Gelu<approximate = "fast">(x)', "must be one of: none, tanh"),
        ("y = Reshape(x, x)", "input 1 must hold integers"),
        ("y = Add(x)", "input 1 is missing"),
    ],
)
def test_an_invalid_node_is_explained(isorun, body, message):
    isorun.refuses(f"g (float[3,4] x) => (float[] y) {{ {body} }}", message)


def test_a_file_cut_anywhere_is_refused(isorun, tmp_path):
    whole = isorun.parse(SCALE).SerializeToString()
    assert onnx.load_from_string(whole).graph.node
    path = tmp_path / "cut.onnx"
    for size in range(0, len(whole) - 20, 7):
        path.write_bytes(whole[:size])
        isorun.refuses(path, "empty|truncated|no graph")


@pytest.mark.parametrize("case", sorted(REFUSALS.glob("*/expect.txt")), ids=lambda path: path.parent.name)
def test_files_brought_by_accident_get_a_clear_error(isorun, case):
    _, process = isorun.launch(case.with_name("model.onnx"), {}, [])
    assert process.returncode in (2, 3)
    assert re.search(case.read_text().strip(), process.stderr.replace(str(case.parent), ""), re.IGNORECASE)
