import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import isorun

X = np.array([[1, 2], [3, 4]], np.float32)
ENDLESS = """g (int64 trips) => (float y) {
  one = Constant<value = float {1}>()
  y = Loop(trips, "", one) <body = b (int64 i, bool go, float a) => (bool next, float c) {
    next = Identity(go)
    c = Neg(a)
  }>
}"""


def squares(session, x=X):
    (y,) = session.run(None, {"x": x})
    assert_array_equal(y, np.asarray(x, np.float32) ** 2, strict=True)


def test_takes_a_model_in_every_form(square, tmp_path):
    module = isorun.compile(square, targets=["cpu", "vm"])
    module.save(tmp_path / "m.isorun")
    saved = tmp_path / "m.isorun"
    for model in [square, str(square), square.read_bytes(), onnx.load(square), module, saved, saved.read_bytes()]:
        squares(isorun.InferenceSession(model))
    squares(isorun.InferenceSession(model=square))
    squares(isorun.InferenceSession(path_or_bytes=square))


@pytest.mark.parametrize("package", [isorun, onnxruntime])
def test_takes_what_onnxruntime_code_passes(square, package):
    options = package.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = package.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = isorun.InferenceSession(square, options, providers=["CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    squares(session)


@pytest.mark.parametrize(("name", "kind"), [("CUDA", "cuda"), ("ROCM", "hip"), ("Metal", "metal")])
def test_a_later_provider_stands_in_with_a_warning(square, name, kind):
    absent = (f"{name}ExecutionProvider", {"device_id": 99})
    with pytest.warns(UserWarning, match=f"no device {kind}:99"):
        squares(isorun.InferenceSession(square, providers=[absent, "CPUExecutionProvider"]))
    with pytest.raises(isorun.DeviceError):
        isorun.InferenceSession(square, providers=[absent])


def test_describes_a_model_as_onnxruntime_does(parse):
    model = parse("""g (float[n, ?] x, seq(int64[?]) s, float[1] w) => (float[n, ?] y, int64 k) <float[1] w = {2}> {
      y = Mul(x, w)
      k = SequenceLength(s)
    }""")
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 3
    model.doc_string, model.graph.doc_string = "Scales x.", "Two nodes."
    onnx.helper.set_model_props(model, {"format": "mine"})
    ours, theirs = isorun.InferenceSession(model), onnxruntime.InferenceSession(model.SerializeToString())
    for method in ["get_inputs", "get_outputs", "get_overridable_initializers"]:
        described = [[(p.name, p.type, p.shape) for p in getattr(session, method)()] for session in (ours, theirs)]
        assert described[0] == described[1]
    for field, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), field)


@pytest.mark.parametrize(
    "x",
    [X.T, X[::-1], np.broadcast_to(X[0], (5, 2)), np.frombuffer(b"." + X.tobytes(), "f4", offset=1).reshape(2, 2),
     X[:0], X.astype(">f4"), X.tolist()],
)  # fmt: skip
def test_takes_any_layout(square, x):
    squares(isorun.InferenceSession(square), x)


@pytest.mark.parametrize(
    "name",
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float double int4 uint4 "  # noqa: SIM905
    "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz".split(),
)
def test_every_element_type_keeps_its_values(parse, name):
    model = parse(f"g ({name}[n] x) => ({name}[n] y, float[n] z) {{ y = Identity(x) z = Cast<to = 1>(x) }}")
    x = np.array([0, 1, -2]).astype(onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name.upper())))
    session = isorun.InferenceSession(model, device="vm")
    y, z = session.run(None, {"x": x})
    assert session.get_inputs()[0].type == f"tensor({name})"
    assert_array_equal(y, x, strict=True)
    assert_array_equal(z, x.astype(np.float32))


def test_strings_reach_host_functions_whose_errors_keep_their_type(parse):
    text = """g (string[n] x) => (string[n] y, bool[n] m) {
      y = StringConcat(x, x)
      m = RegexFullMatch<pattern = "a+">(y)
    }"""
    y, matches = isorun.InferenceSession(parse(text)).run(None, {"x": ["a", "", "é"]})
    assert (y.tolist(), matches.tolist()) == (["aa", "", "éé"], [True, False, False])
    with pytest.raises(isorun.InvalidArgument, match="RegexFullMatch"):
        isorun.InferenceSession(parse(text.replace("a+", "(")))


def test_sequences_and_optionals_are_lists_and_none(parse):
    model = parse("""g (seq(float[?, ?]) s, optional(float[2]) o) => (seq(float[?, ?]) t, bool has) {
      t = Identity(s)
      has = OptionalHasElement(o)
    }""")
    session = isorun.InferenceSession(model)
    items, has = session.run(None, {"s": [X, X[:1]], "o": X[0]})
    assert ([item.tolist() for item in items], has) == ([X.tolist(), X[:1].tolist()], True)
    assert session.run(["has", "t"], {"s": []}) == [False, []]


@pytest.mark.parametrize(
    ("outputs", "feed", "message"),
    [
        (None, {"z": X}, r'no input "z"; its inputs are: "x" f32\[n,2\]'),
        (None, {}, 'missing input: "x"'),
        (None, {"x": X.astype(np.float64)}, r"given f64\[2,2\], expected f32\[n,2\]"),
        (None, {"x": X[:, :1]}, r"given f32\[2,1\], expected f32\[n,2\]"),
        (None, {"x": [["a", "b"]]}, r"given string\[1,2\], expected f32\[n,2\]"),
        (None, {"x": X.astype(np.complex64)}, '"x" has the element type complex64'),
        (None, {"x": None}, '"x" holds a NoneType'),
        (["q"], {"x": X}, 'no output "q"; its outputs are: "y"'),
    ],
)
def test_a_bad_call_is_explained_and_leaves_the_session_usable(square, outputs, feed, message):
    session = isorun.InferenceSession(square)
    with pytest.raises(isorun.InvalidArgument, match=message):
        session.run(outputs, feed)
    squares(session)


def test_a_fraction_is_not_truncated_to_an_integer(parse):
    session = isorun.InferenceSession(parse("g (int32[n] x) => (int32[n] y) { y = Neg(x) }"))
    assert session.run(None, {"x": [1, 2]})[0].tolist() == [-1, -2]
    with pytest.raises(isorun.InvalidArgument, match="given f64"):
        session.run(None, {"x": [1.5]})


@pytest.mark.parametrize(
    ("name", "good", "bad", "message"),
    [
        ("int4", [7, -8], [100], "given i64"),
        ("uint4", [15], [1.5], "given f64"),
        ("string", ["a", ""], ["a", 1], "an array of numbers or of strings"),
        ("string", ["a\0b"], ["a\0"], "may not end with a zero byte"),
    ],
)
def test_a_list_that_the_element_type_cannot_hold_is_refused(parse, name, good, bad, message):
    session = isorun.InferenceSession(parse(f"g ({name}[n] x) => ({name}[n] y) {{ y = Identity(x) }}"), device="vm")
    assert session.run(None, {"x": good})[0].tolist() == good
    with pytest.raises(isorun.InvalidArgument, match=message):
        session.run(None, {"x": bad})


@pytest.mark.parametrize("device", ["cpu", "sim:sm_80"])
def test_outputs_feed_back_from_the_device(square, device):
    session = isorun.InferenceSession(square, device=device)
    (first,) = session.run_on_device(None, {"x": X})
    (second,) = session.run_on_device(None, {"x": first})
    del session
    assert (second.shape, second.dtype) == (X.shape, X.dtype)
    assert_array_equal([first.numpy(), second.numpy()], [X**2, X**4])


def test_dlpack_goes_in_and_comes_out_without_a_copy(square):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    session = isorun.InferenceSession(square)
    for x in [X, X.T, X[:0], np.broadcast_to(X, X.shape)]:
        (y,) = session.run_on_device(None, {"x": Foreign(x)})
        shared = np.from_dlpack(y)
        assert x.size == 0 or np.shares_memory(shared, y.numpy())
        del y
        session.run(None, {"x": X + 1})
        assert_array_equal(shared, x**2, strict=True)


def test_a_producer_that_refuses_is_named(square):
    class Refusing:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, **_):
            raise BufferError("detach it first")

    with pytest.raises(isorun.InvalidArgument, match='input "x": detach it first'):
        isorun.InferenceSession(square).run(None, {"x": Refusing()})


def test_threads_share_a_session(square):
    session = isorun.InferenceSession(square)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: squares(session, np.full((n, 2), n, np.float32)), range(500)))


def test_ctrl_c_ends_a_run_during_which_other_threads_go_on(parse):
    session = isorun.InferenceSession(parse(ENDLESS))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            session.run(None, {"trips": 2**62})
    finally:
        signal.signal(signal.SIGINT, previous)
    assert session.run(None, {"trips": 3}) == [-1]


def test_ctrl_c_ends_a_run_that_has_no_loop(parse):
    steps = " ".join(f"x{i + 1} = MatMul(x{i}, x{i})" for i in range(200))
    # The random operator gives the session variables, and so a lock.
    model = parse(
        f"g (float[n, n] x0) => (float[n, n] x200, float[1] r) {{ {steps} r = RandomUniform<shape = [1]>() }}"
    )
    session = isorun.InferenceSession(model, threads=1)

    def interrupt(*_):
        # Python would also run this handler after the run had ended, but then the session would be free.
        with pytest.raises(isorun.InvalidArgument, match="within its own run"):
            session.reset()
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            session.run(None, {"x0": np.zeros((1024, 1024), np.float32)})
    finally:
        signal.signal(signal.SIGINT, previous)
    assert session.run(["x200"], {"x0": [[1]]}) == [1]


def test_python_exits_cleanly_while_a_daemon_thread_runs(call, parse, tmp_path):
    onnx.save(parse(ENDLESS), tmp_path / "endless.onnx")
    script = """if True:
        import isorun, threading, time
        def repeat(session, feed):
            while True:
                session.run(None, feed)
        session = isorun.InferenceSession("endless.onnx", device="vm")
        threading.Thread(target=repeat, args=(session, {"trips": 1000}), daemon=True).start()
        class Lingering:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)
        # It is destroyed once the interpreter is exiting, and gives the thread time to ask for the GIL.
        time.lingering = Lingering()
        time.sleep(0.1)
        print("done")"""
    assert call(sys.executable, "-c", script) == "done\n"


def test_entry_points_share_variables_until_reset(parse):
    session = isorun.InferenceSession(parse("g () => (float[4] y) { y = RandomUniform<shape = [4]>() }"))
    assert session.entry_names == ["main"]
    first, second = (each.run(None, {})[0] for each in (session, session.for_entry("main")))
    assert not np.array_equal(first, second)
    session.reset()
    assert_array_equal(session.run(None, {})[0], first)
    with pytest.raises(isorun.InvalidArgument, match='no entry point "decode"; the model has: main'):
        session.for_entry("decode")


@pytest.mark.parametrize("device", ["vulkan", "sim"])
def test_sessions_on_one_device_take_each_others_tensors_on_any_thread(square, device):
    def fourth_power(number):
        first, second = (isorun.InferenceSession(square, device=device, threads=1) for _ in range(2))
        (y,) = first.run_on_device(None, {"x": np.full((3, 2), number, np.float32)})
        del first
        return second.run(None, {"x": y})[0].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fourth_power, range(8))) == [[[number**4] * 2] * 3 for number in range(8)]


def test_memory_is_flat_over_many_runs_and_shapes(square):
    def resident_after(repeats):
        for _ in range(repeats):
            for rows in range(1000):
                session.run(None, {"x": x[:rows]})
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    session, x = isorun.InferenceSession(square, threads=1), np.ones((1000, 2), np.float32)
    before = resident_after(1)
    assert resident_after(100) - before < 1 << 20


def test_only_sessions_that_may_use_the_cache_write_it(square, tmp_path):
    isorun.InferenceSession(square, cache=False)
    assert not (tmp_path / "cache").exists()
    isorun.InferenceSession(square)
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_sizes_can_be_fixed(square):
    assert isorun.InferenceSession(square, dims={"n": 3}).get_inputs()[0].shape == [3, 2]


def test_lists_devices():
    assert {"cpu:0", "vm:0"} <= {device.id for device in isorun.devices()}


def test_the_cache_keeps_unoptimised_modules_apart(square, tmp_path, monkeypatch):
    isorun.InferenceSession(square)
    monkeypatch.setenv("ISORUN_OPTIMIZE", "0")
    (y,) = isorun.InferenceSession(square).run(None, {"x": np.float32([[2, 3]])})
    assert y.tolist() == [[4, 9]]
    assert len(list((tmp_path / "cache").iterdir())) == 2


def test_each_session_draws_other_numbers_unless_it_has_a_seed(parse):
    model = parse("g () => (float[8] y) { y = RandomUniform<shape = [8]>() }")
    first, second, fixed, again = (
        isorun.InferenceSession(model, seed=seed).run(None, {})[0] for seed in (None, None, 5, 5)
    )
    assert (first != second).all()
    np.testing.assert_array_equal(fixed, again)


@pytest.fixture
def adaptable(parse):
    """A model as LoRA's exporters write it: the adapter's weights are inputs whose defaults are empty."""
    return parse("""g (float[1,2] x, float[2,r] a, float[r,2] b) => (float[1,2] y)
        <float[2,0] a = {}, float[0,2] b = {}> { t = MatMul(x, a)  u = MatMul(t, b)  y = Add(x, u) }""")


def test_an_input_with_a_default_takes_any_shape_that_it_declares(adaptable):
    session = isorun.InferenceSession(adaptable)
    x, a, b = np.float32([[1, 2]]), np.ones((2, 3), np.float32), np.ones((3, 2), np.float32)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x)
    np.testing.assert_array_equal(session.run(None, {"x": x, "a": a, "b": b})[0], x + 9)


def test_run_options_that_could_change_the_answer_are_refused(adaptable, square):
    options, feed = onnxruntime.RunOptions(), {"x": np.float32([[1, 2]])}
    with pytest.raises(isorun.InvalidArgument, match="LoRA adapter"):
        isorun.InferenceSession(adaptable).run(None, feed, options)
    plain = isorun.InferenceSession(square)
    np.testing.assert_array_equal(plain.run(None, feed, options)[0], [[1, 4]])
    options.terminate = True
    with pytest.raises(isorun.InvalidArgument, match="cancelled"):
        plain.run(None, feed, options)


def test_passing_over_a_provider_warns(square):
    with pytest.warns(UserWarning, match="no QNNExecutionProvider"):
        isorun.InferenceSession(square, providers=["QNNExecutionProvider", "CPUExecutionProvider"])
