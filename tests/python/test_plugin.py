"""isorun as an execution provider inside ONNX Runtime."""

import gc
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from folders import BUILD, COMMAND
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from plugin import PROVIDER, needs_plugin, offers, plugin_options, plugin_session

import isorun

pytestmark = needs_plugin

X = np.float32([[1, 2], [3, 4]])
WEIGHTS = np.random.default_rng(0).standard_normal((2, 2048)).astype(np.float32)
# isorun has no MurmurHash3, and ONNX Runtime has.
HASHING = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
g (int32[n] x) => (int32[n] y, int32[n] z) {
  doubled = Add(x, x)
  hash = com.microsoft.MurmurHash3<positive = 0>(doubled)
  y = Max(hash, doubled)
  z = Neg(x)
}"""


@pytest.fixture(params=["cpu", "vulkan:0", "cuda:0"])
def device(request):
    if request.param not in offers():
        pytest.skip(f"needs {request.param}")
    return request.param


@pytest.fixture
def gpu(device):
    """Puts an array in the GPU's memory."""
    if device == "cpu":
        pytest.skip("needs a GPU")
    return lambda array: ort.OrtValue.ortvalue_from_numpy(array, "gpu", 0, offers()[device].device.vendor_id)


@pytest.fixture
def product(parse, tmp_path):
    model = parse("g (float[n, 2] x) => (float[n, 2048] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    onnx.save(model, tmp_path / "product.onnx")
    return tmp_path / "product.onnx"


def assert_multiplies(session, weights=WEIGHTS):
    for x in X, X[:1], X[:0]:
        np.testing.assert_allclose(session.run(None, {"x": x})[0], x @ weights, atol=1e-5, strict=True)


def assert_as_without(model, device, feed, **keywords):
    found = plugin_session(model, device, **keywords).run(None, feed)
    expected = ort.InferenceSession(model.SerializeToString()).run(None, feed)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_equal(ours, theirs)


def test_it_offers_the_cpu_and_each_gpu():
    assert set(offers()) == {"cpu"} | {
        found.id for found in isorun.devices() if found.id.startswith(("cuda", "vulkan"))
    }


@pytest.mark.parametrize("form", ["file", "bytes", "external data"])
def test_it_takes_a_whole_model(product, device, form, capfd):
    if form == "external data":
        onnx.save(onnx.load(product), product, save_as_external_data=True, location="data")
    assert_multiplies(plugin_session(product.read_bytes() if form == "bytes" else product, device))
    assert capfd.readouterr().err == ""


def test_it_is_found_by_name_and_runs_any_device_on_host_memory(product, device):
    offers()
    session = ort.InferenceSession(product, providers=[(PROVIDER, {"device": device})], enable_fallback=False)
    assert session.get_providers()[0] == PROVIDER
    assert_multiplies(session)


@pytest.mark.parametrize("external", [False, True])
def test_the_cache_serves_only_the_same_weights(product, tmp_path, external):
    model, entries = onnx.load(product), []
    for weights in WEIGHTS, WEIGHTS, -WEIGHTS:
        model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights, "w"))
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(model, product, save_as_external_data=external, location="data")
        assert_multiplies(plugin_session(product), weights)
        entries.append({path.stat().st_ino for path in (tmp_path / "cache").iterdir()})
    assert entries[0] and entries[0] == entries[1] != entries[2]


def test_a_model_given_as_bytes_is_not_cached(product, tmp_path):
    assert_multiplies(plugin_session(product.read_bytes()))
    assert not list(tmp_path.glob("cache/*"))


def test_it_leaves_what_it_cannot_take_and_says_so(device, capfd):
    assert_as_without(onnx.parser.parse_model(HASHING), device, {"x": np.int32([1, -2, 3])}, is_whole=False)
    log = capfd.readouterr().err
    assert log.count("isorun leaves 1 of 4 nodes to ONNX Runtime") == 1
    assert '"hash" (MurmurHash3): unsupported operator' in log


def test_it_says_why_a_session_that_needs_it_cannot_be_made(capfd):
    model = onnx.parser.parse_model(HASHING)
    del model.graph.node[2:], model.graph.node[0], model.graph.output[1]
    model.graph.node[0].input[0], model.graph.node[0].output[0] = "x", "y"
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        plugin_session(model)
    gc.collect()
    assert "unsupported operator MurmurHash3" in capfd.readouterr().err


def test_a_sequence_stays_inside_or_outside(parse, device, capfd):
    inside = (
        "g (float[2, 2] x) => (float[4] y) { s = SplitToSequence<keepdims = 0>(x) y = ConcatFromSequence<axis = 0>(s) }"
    )
    assert_as_without(parse(inside), device, {"x": X})
    outside = "g (float[2, 2] x) => (seq(float[1, 2]) s) { m = Neg(x) s = SplitToSequence(m) }"
    assert_as_without(parse(outside), device, {"x": X}, is_whole=False)
    assert '"s" (SplitToSequence): only tensors pass' in capfd.readouterr().err


def test_it_takes_branches_and_loops(parse, device):
    model = parse("""g (float[2, 2] x, int64 trips, bool flip) => (float[2, 2] y) <float one = {1}> {
      sum = Loop(trips, "", x) <body = body (int64 i, bool go, float[2, 2] old) => (bool on, float[2, 2] new) {
        on = Identity(go)
        scaled = Mul(old, x)
        new = Add(scaled, one)
      }>
      y = If(flip) <then_branch = t () => (float[2, 2] a) { a = Neg(sum) },
                    else_branch = e () => (float[2, 2] b) { b = Sub(sum, x) }>
    }""")
    for flip in False, True:
        assert_as_without(model, device, {"x": X, "trips": np.array(3), "flip": np.array(flip)})


def test_an_output_may_depend_on_data_for_its_shape(parse, device):
    model = parse("g (float[2, 2] x) => (int64[2, n] places, float[2, 2] y) { places = NonZero(x) y = Neg(x) }")
    session = plugin_session(model, device)
    for x in X, X - 1, X * 0:
        places, y = session.run(None, {"x": x})
        np.testing.assert_array_equal(places, np.array(np.nonzero(x)), strict=True)
        np.testing.assert_array_equal(y, -x)


def test_an_input_may_have_any_rank(parse, device):
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    for port in model.graph.input[0], model.graph.output[0]:
        port.type.tensor_type.ClearField("shape")
    session = plugin_session(model, device)
    for x in X, X[0], X[None, None, None]:
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], -x, strict=True)


def test_an_initializer_that_is_an_input_can_be_replaced(parse, device):
    model = parse("g (float[2, 2] x, float[2] w) => (float[2, 2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }")
    for feed in {"x": X}, {"x": X, "w": np.float32([5, 7])}:
        assert_as_without(model, device, feed)


def test_strings_pass_in_host_memory(parse, device):
    model = parse("g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }")
    assert_as_without(model, device, {"x": np.array(["", "ab", "ü"], object)}, is_whole=device == "cpu")


def test_a_failed_run_is_an_error_and_the_session_lives_on(parse, device):
    session = plugin_session(parse("g (float[n] x, float[m] z) => (float[k] y) { y = Add(x, z) }"), device)
    with pytest.raises(InvalidArgument, match="Add"):
        session.run(None, {"x": X[0], "z": X.ravel()})
    assert session.run(None, {"x": X[0], "z": X[1]})[0].tolist() == [4, 6]


def test_threads_share_a_session(square, device):
    session = plugin_session(square, device)
    inputs = [np.full((1 + number % 5, 2), number, np.float32) for number in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for x, (y,) in zip(inputs, pool.map(lambda x: session.run(None, {"x": x}), inputs), strict=True):
            np.testing.assert_array_equal(y, x * x, strict=True)


def test_bound_tensors_stay_on_the_gpu_and_outlive_their_session(square, device, gpu):
    session, value = plugin_session(square, device), gpu(X)
    for _ in range(2):
        binding, result = session.io_binding(), gpu(np.zeros_like(X))
        binding.bind_ortvalue_input("x", value)
        binding.bind_ortvalue_output("y", result)
        session.run_with_iobinding(binding)
        assert binding.get_outputs()[0].data_ptr() == result.data_ptr()
        value = result
    del session, binding
    gc.collect()
    np.testing.assert_array_equal(value.numpy(), X**4)


def test_host_inputs_reach_the_gpu_in_a_run_and_outside_one(parse, device, gpu):
    text = "g (float[2, 2] a, float[2, 2] b, float[2, 2] idle) => (float[2, 2] y{}) {{ y = Sub(a, b) }}"
    for passed_through in "", ", float[2, 2] a":
        session = plugin_session(parse(text.format(passed_through)), device, is_whole=False)
        for step in range(3):
            results = session.run(None, {"a": X * step, "b": X, "idle": X})
            np.testing.assert_array_equal(results, [X * (step - 1), X * step][: len(results)])
            with pytest.raises(InvalidArgument):
                session.run(None, {"a": X[:1], "b": X, "idle": X})
            source = X + step
            uploaded = gpu(source)
            source[:] = 0
            np.testing.assert_array_equal(session.run(["y"], {"a": uploaded, "b": X, "idle": X})[0], X * 0 + step)


def test_an_output_that_is_bound_to_its_input_updates_it(parse, device):
    session = plugin_session(parse("g (float[2, 2] x) => (float[2, 2] y) { t = Transpose(x) y = Add(t, t) }"), device)
    place = () if device == "cpu" else ("gpu", 0, offers()[device].device.vendor_id)
    state, binding = ort.OrtValue.ortvalue_from_numpy(X.copy(), *place), session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    np.testing.assert_array_equal(state.numpy(), 8 * X.T)


def test_the_seed_is_that_of_a_session_of_isorun(parse):
    model = parse("g (float[2, 2] x) => (float[2, 2] y) { y = RandomUniformLike(x) }")
    expected = isorun.InferenceSession(model, seed=7).run(None, {"x": X})
    np.testing.assert_array_equal(plugin_session(model, seed="7").run(None, {"x": X}), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thread": "1"}, 'no option "thread"'),
        ({"threads": "many"}, "must be a whole number"),
        ({"precision": "f7"}, "f7"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_a_bad_option_is_refused(square, options, message):
    with pytest.raises(Exception, match=message):
        ort.InferenceSession(square, plugin_options("cpu", **options), enable_fallback=False)


@pytest.mark.parametrize("is_embedded", [False, True])
def test_a_compiled_model_moves_and_needs_no_source(product, device, tmp_path, is_embedded):
    (tmp_path / "first").mkdir()
    compiler = ort.ModelCompiler(plugin_options(device), product, embed_compiled_data_into_model=is_embedded)
    compiler.compile_to_file(str(tmp_path / "first/compiled.onnx"))
    product.unlink()
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert [node.op_type for node in onnx.load(moved / "compiled.onnx").graph.node] == ["EPContext"]
    assert [path.name for path in moved.glob("*.isorun")] == ([] if is_embedded else ["compiled_0.isorun"])
    assert_multiplies(plugin_session(moved / "compiled.onnx", device))


def test_a_session_saves_the_pieces_around_what_it_left(device, tmp_path):
    onnx.save(onnx.parser.parse_model(HASHING), tmp_path / "hashing.onnx")
    feed = {"x": np.int32([1, -2, 3])}
    expected = ort.InferenceSession(tmp_path / "hashing.onnx").run(None, feed)
    options = plugin_options(device, is_whole=False)
    options.add_session_config_entry("ep.context_enable", "1")
    saving = ort.InferenceSession(tmp_path / "hashing.onnx", options, enable_fallback=False)
    operators = [node.op_type for node in onnx.load(tmp_path / "hashing_ctx.onnx").graph.node]
    assert sorted(operators) == ["EPContext", "EPContext", "MurmurHash3"]
    for session in saving, plugin_session(tmp_path / "hashing_ctx.onnx", device, is_whole=False):
        np.testing.assert_array_equal(session.run(None, feed), expected)


@pytest.mark.parametrize("mishap", ["missing", "cut short", "outside"])
def test_a_bad_compiled_module_is_refused(product, tmp_path, mishap):
    (tmp_path / "model").mkdir()
    compiled, module = tmp_path / "model/compiled.onnx", tmp_path / "model/compiled_0.isorun"
    ort.ModelCompiler(plugin_options(), product).compile_to_file(str(compiled))
    if mishap == "cut short":
        module.write_bytes(module.read_bytes()[:1000])
    else:
        shutil.move(module, tmp_path)
    if mishap == "outside":
        model = onnx.load(compiled)
        next(
            item for item in model.graph.node[0].attribute if item.name == "ep_cache_context"
        ).s = b"../compiled_0.isorun"
        onnx.save(model, compiled)
    with pytest.raises(Exception, match="outside the model's folder" if mishap == "outside" else "compiled_0.isorun"):
        plugin_session(compiled)


def test_it_can_be_unregistered_and_a_program_ends_cleanly(call, square, device):
    script = f"""
import isorun, onnxruntime as ort
for is_last in False, True:
    ort.register_execution_provider_library("{PROVIDER}", isorun.onnxruntime_plugin_path())
    options = ort.SessionOptions()
    offers = [offer for offer in ort.get_ep_devices() if offer.ep_metadata.get("device") == "{device}"]
    options.add_provider_for_devices(offers, {{}})
    session = ort.InferenceSession("{square}", options, enable_fallback=False)
    print(session.run(None, {{"x": [[2, 3]]}})[0].tolist())
    if not is_last:
        del session, options
        ort.unregister_execution_provider_library("{PROVIDER}")
"""
    assert call(sys.executable, "-c", script) == "[[4.0, 9.0]]\n" * 2


def test_isorun_check_runs_cases_through_it(call, square, device):
    engine = f"onnxruntime/isorun:{device}"
    report = call(COMMAND, "check", square, "-d", engine, "--reference", "vm", ISORUN_PYTHON=sys.executable)
    assert PROVIDER in report and "1 of 1 results as expected" in report


def test_it_shares_cuda_memory_by_address(call, square):
    """The stand-in driver runs no kernel, so a bound output keeps its values unless something is copied there."""
    script = f"""
import ctypes, isorun, numpy as np, onnxruntime as ort
ort.register_execution_provider_library("{PROVIDER}", isorun.onnxruntime_plugin_path())
options = ort.SessionOptions()
options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_metadata.get("device") == "cuda:0"], {{}})
session = ort.InferenceSession("{square}", options, enable_fallback=False)
x, y = (ort.OrtValue.ortvalue_from_numpy(np.float32([row]), "gpu", 0, 0x10DE) for row in ([2, 3], [5, 7]))
theirs = isorun.OrtValue.ortvalue_from_numpy(np.float32([[11, 13]]), "cuda", 0)
binding = session.io_binding()
binding.bind_ortvalue_input("x", x)
binding.bind_ortvalue_output("y", y)
session.run_with_iobinding(binding)
print(x.numpy().tolist(), y.numpy().tolist(), (ctypes.c_float * 2).from_address(y.data_ptr())[:])
binding.bind_output("y", "cuda", 0, np.float32, [1, 2], theirs.data_ptr())
session.run_with_iobinding(binding)
print(binding.copy_outputs_to_cpu()[0].tolist())
"""
    printed = call(sys.executable, "-c", script, LD_LIBRARY_PATH=str(BUILD / "test-bin/stand-in"))
    assert printed == "[[2.0, 3.0]] [[5.0, 7.0]] [5.0, 7.0]\n[[11.0, 13.0]]\n"
