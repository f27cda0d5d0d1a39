"""ONNX Runtime's interface beyond `run`. A test that takes `ort` runs on both, which shows that they agree."""

import queue
import sys

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import isorun
from isorun import _devices

X = np.float32([[1, 2], [3, 4]])


@pytest.fixture(params=[isorun, onnxruntime], ids=["isorun", "onnxruntime"])
def ort(request):
    return request.param


@pytest.fixture
def scaling(parse):
    return parse("g (float[2, 2] x) => (float[2, 2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }").SerializeToString()


@pytest.fixture
def swapping(parse):
    """Each output needs all of the input, so writing one over it too early would show."""
    text = "g (float[n, n] x) => (float[n, n] turned, float[n, n] product) "
    return parse(text + "{ turned = Transpose(x) product = MatMul(x, turned) }").SerializeToString()


def at_offset(values, offset):
    """A copy that starts so many bytes past a multiple of 64."""
    room = np.zeros(values.nbytes + 128, np.uint8)
    array = np.ndarray(values.shape, values.dtype, room, -room.ctypes.data % 64 + offset)
    array[...] = values
    return array


def test_imports_under_the_other_name(call):
    program = """if True:
        import sys, isorun
        sys.modules["onnxruntime"] = isorun
        import onnxruntime as ort
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        ort.set_default_logger_severity(3), ort.disable_telemetry_events(), ort.preload_dlls()
        try:
            ort.InferenceSession(b"no model")
        except InvalidArgument:
            print("refused")"""
    assert call(sys.executable, "-c", program) == "refused\n"


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_every_field_with_its_default(name):
    theirs, ours = getattr(onnxruntime, name)(), getattr(isorun, name)()
    fields = [field for field in dir(theirs) if field[0] != "_" and not callable(getattr(theirs, field))]
    assert len(fields) >= 5
    for field in fields:
        expected = getattr(theirs, field)
        assert getattr(ours, field) == getattr(expected, "value", expected), field


def test_run_options_keep_their_entries(ort, square):
    options = ort.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert options.get_run_config_entry("memory.enable_memory_arena_shrinkage") == "cpu:0"
    np.testing.assert_array_equal(ort.InferenceSession(square).run(None, {"x": X}, options)[0], X * X)


def test_an_initializer_replaces_a_weight(ort, scaling):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([10, 100]))
    options.add_initializer("w", value)
    np.testing.assert_array_equal(ort.InferenceSession(scaling, options).run(None, {"x": X})[0], X * [10, 100])


def test_the_optimized_model_loads(ort, scaling, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    ort.InferenceSession(scaling, options)
    np.testing.assert_array_equal(ort.InferenceSession(tmp_path / "optimized.onnx").run(None, {"x": X})[0], X * [2, 3])


def test_custom_operators_are_refused():
    with pytest.raises(isorun.InvalidArgument, match="custom operators"):
        isorun.SessionOptions().register_custom_ops_library("operators.so")


def test_the_seed_of_the_process(parse, monkeypatch):
    monkeypatch.setattr(isorun._environment, "_seed", None)
    model = parse("g () => (float[8] y) { y = RandomUniform<shape = [8]>() }")
    expected = isorun.InferenceSession(model, seed=5).run(None, {})
    isorun.set_seed(5)
    np.testing.assert_array_equal(isorun.InferenceSession(model).run(None, {}), expected)
    assert not np.array_equal(isorun.InferenceSession(model, seed=6).run(None, {}), expected)


def test_one_element_serves_for_a_scalar(ort, parse):
    model = parse("g (float[2, 2] x, float k) => (float[2, 2] y) { y = Mul(x, k) }").SerializeToString()
    np.testing.assert_array_equal(ort.InferenceSession(model).run(None, {"x": X, "k": np.float32([3])})[0], X * 3)


def test_run_async(ort, square):
    options, answers = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(square, options)
    session.run_async(["y"], {"x": X}, lambda *answer: answers.put(answer), "mine")
    (y,), data, message = answers.get(timeout=60)
    assert (y.tolist(), data, message) == ((X * X).tolist(), "mine", "")
    session.run_async(["y"], {"x": X[0]}, lambda *answer: answers.put(answer), None)
    assert "rank" in answers.get(timeout=60)[2]


@pytest.mark.parametrize(
    ("name", "kind"),
    [("Tensorrt", "cuda"), ("MIGraphX", "hip"), ("CoreML", "metal"), ("Dml", "vulkan"), ("WebGpu", "vulkan")],
)
def test_providers_stand_for_the_same_gpu(name, kind, monkeypatch):
    provider = f"{name}ExecutionProvider"
    assert provider in onnxruntime.get_all_providers()
    listed = [provider, "CPUExecutionProvider"]

    def have(software):
        cpu = isorun.Device("cpu:0", "", "", "", False, 0)
        monkeypatch.setattr(_devices, "devices", lambda: [cpu, isorun.Device(f"{kind}:0", "", "", "", software, 0)])

    have(software=False)
    assert _devices.choose_device(listed, None) == f"{kind}:0"
    assert _devices.providers_of(f"{kind}:0", listed) == [provider]
    assert (isorun.get_device(), provider in isorun.get_available_providers()) == ("GPU", True)
    have(software=True)
    with pytest.warns(UserWarning, match=provider):
        assert _devices.choose_device(listed, None) == "cpu:0"
    assert (isorun.get_device(), isorun.get_available_providers()) == ("CPU", ["CPUExecutionProvider"])


@pytest.mark.parametrize("device", ["vulkan", "cuda"], indirect=True)
def test_set_providers_moves_the_session(square, device):
    session, provider = isorun.InferenceSession(square), _devices.providers_of(device, None)[0]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    with pytest.raises(isorun.DeviceError):
        session.set_providers([provider], [{"device_id": 99}])
    assert session.get_providers() == ["CPUExecutionProvider"]
    session.set_providers([provider])
    assert (session.device, session.get_provider_options()) == (f"{device}:0", {provider: {"device_id": "0"}})
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], X * X)


def test_a_value_shares_its_array(ort, square):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 2], "tensor(float)", onnx.TensorProto.FLOAT)
    assert (value.device_name(), value.data_ptr(), value.tensor_size_in_bytes()) == ("cpu", array.ctypes.data, 16)
    assert value.is_tensor() and value.has_value() and not value.is_tensor_sequence()
    value.update_inplace(X + 1)
    np.testing.assert_array_equal(array, X + 1)
    np.testing.assert_array_equal(np.from_dlpack(value), X + 1)
    session = ort.InferenceSession(square)
    np.testing.assert_array_equal(session.run(None, {"x": value})[0], array * array)
    np.testing.assert_array_equal(session.run_with_ort_values(["y"], {"x": value})[0].numpy(), array * array)


def test_types_have_the_numbers_of_onnx():
    for number, element in isorun._types.BY_ONNX_NUMBER.items():
        assert onnx.TensorProto.DataType.Name(number).lower() == element.onnx_name
    value = isorun.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3FC0]), onnx.TensorProto.BFLOAT16)
    assert (value.data_type(), float(value.numpy()[0])) == ("tensor(bfloat16)", 1.5)


@pytest.mark.parametrize("device", ["vulkan", "cuda"], indirect=True)
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_a_value_goes_to_a_device_and_back(device, dtype):
    array = np.array([[0, 1, 2], [3, 0, 96]]).astype(dtype)
    value = isorun.OrtValue.ortvalue_from_numpy(array, device)
    assert value.device_name() == device
    np.testing.assert_array_equal(value.numpy(), array, strict=True)
    value.update_inplace(array[::-1])
    np.testing.assert_array_equal(value.numpy(), array[::-1], strict=True)
    with pytest.raises(isorun.InvalidArgument, match="does not fit"):
        value.update_inplace(array[:1])


def test_bindings_by_address_follow_the_memory(ort, swapping):
    session, x, turned = ort.InferenceSession(swapping), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("product")
    binding.bind_output("turned", "cpu", 0, onnx.TensorProto.FLOAT, x.shape, turned.ctypes.data)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(turned, x.T)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [x @ x.T, x.T])
    assert binding.get_outputs()[1].data_ptr() == turned.ctypes.data


@pytest.mark.parametrize(("offset", "shift"), [(0, 0), (4, 0), (0, 1)])
def test_an_output_may_overlap_an_input(swapping, offset, shift):
    session, memory = isorun.InferenceSession(swapping), at_offset(np.float32([1, 2, 3, 4, 0]), offset)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, [2, 2], memory.ctypes.data)
    binding.bind_output("turned", "cpu", 0, np.float32, [2, 2], memory[shift:].ctypes.data)
    binding.bind_output("product")
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [X.T, X @ X.T])
    np.testing.assert_array_equal(memory[shift : shift + 4], X.T.ravel())


@pytest.mark.parametrize("device", ["vulkan", "cuda"], indirect=True)
@pytest.mark.parametrize("runs_there", [True, False])
def test_state_stays_bound_on_a_device(swapping, device, runs_there):
    session = isorun.InferenceSession(swapping, device=device if runs_there else "cpu")
    binding, state = session.io_binding(), isorun.OrtValue.ortvalue_from_numpy(X, device)
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("turned", state)
    binding.bind_output("product", device)
    for x in X, X.T, X:
        session.run_with_iobinding(binding)
        assert [value.device_name() for value in binding.get_outputs()] == [device, device]
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [x.T, x @ x.T])
    np.testing.assert_array_equal(state.numpy(), X.T)


def test_an_empty_tensor_needs_no_address(square, device):
    session = isorun.InferenceSession(square, device=device)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, [0, 2], 0)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 2]


@pytest.mark.parametrize("device", ["vulkan", "cuda"], indirect=True)
@pytest.mark.parametrize("shape", [[], [3, 0]])
def test_scalars_and_empty_tensors_go_to_a_device(device, shape):
    value = isorun.OrtValue.ortvalue_from_shape_and_type(shape, np.int32, device)
    assert value.device_name() == device
    np.testing.assert_array_equal(value.numpy(), np.zeros(shape, np.int32), strict=True)


def test_bad_bindings_are_refused(square):
    session = isorun.InferenceSession(square)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    for attempt, message in [
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
        (lambda: binding.bind_cpu_input("x", X.astype(complex)), "no model takes"),
        (lambda: binding.bind_output("z"), 'no output "z"'),
        (lambda: binding.bind_output("y", buffer_ptr=X.ctypes.data), "needs an element_type"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [2, 2], 0), "not the address"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [-1, 2], X.ctypes.data), "negative"),
        (lambda: binding.bind_input("x", "cpu", 0, onnx.TensorProto.INT4, [2], X.ctypes.data), "8 bits or more"),
        (lambda: (binding.bind_output("y"), binding.get_outputs()), "no value yet"),
    ]:
        with pytest.raises(isorun.InvalidArgument, match=message):
            attempt()


def test_dlpack_copies_when_asked(square, device):
    (y,) = isorun.InferenceSession(square, device=device).run_on_device(None, {"x": X})
    copied = np.from_dlpack(y, device="cpu", copy=True)
    np.testing.assert_array_equal(copied, X * X)
    assert not np.may_share_memory(copied, y.numpy())
