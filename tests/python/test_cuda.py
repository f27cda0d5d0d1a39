"""Sharing a GPU with PyTorch and Triton. Skipped without them, or without an NVIDIA GPU."""

import gc

import numpy as np
import pytest

import isorun

if "CUDAExecutionProvider" not in isorun.get_available_providers():
    pytest.skip("needs an NVIDIA GPU", allow_module_level=True)
torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs PyTorch with CUDA", allow_module_level=True)

# Keeps a stream busy for far longer than a run takes.
DELAY_CYCLES = 100_000_000


@pytest.fixture
def session(square):
    """It has run once, since loading its kernel would wait for the whole GPU and so hide a fault in ordering."""
    session = isorun.InferenceSession(square, device="cuda")
    session.run_on_device(None, {"x": rows()})
    return session


def rows(count=1024):
    return torch.arange(2.0 * count, device="cuda").reshape(count, 2)


def square_of(session, x):
    return torch.from_dlpack(session.run_on_device(None, {"x": x})[0])


def test_a_tensor_goes_in_and_comes_out_without_a_copy(session):
    x = rows()
    assert isorun._tensor.to_native("x", x, None).device == "cuda:0"
    (y,) = session.run_on_device(None, {"x": x})
    first, second = torch.from_dlpack(y), torch.from_dlpack(y)
    assert (y.device, first.device, first.data_ptr()) == ("cuda:0", x.device, second.data_ptr())
    assert torch.equal(first, x * x)
    first.fill_(3)
    assert (y.numpy() == 3).all()
    assert (session.run(None, {"x": y})[0] == 9).all()


def test_a_large_input_takes_no_memory_of_the_session(parse):
    session = isorun.InferenceSession(parse("g (float[n] x) => (float[1] y) { y = ReduceMax(x) }"), device="cuda")
    x = torch.ones(1 << 28, device="cuda")
    x[-1] = 2
    session.run(None, {"x": x[:1024]})
    free, _ = torch.cuda.mem_get_info()
    assert session.run(None, {"x": x}) == [2]
    assert free - torch.cuda.mem_get_info()[0] < x.nbytes / 2


def test_an_output_outlives_its_session(square):
    x = rows()
    y = square_of(isorun.InferenceSession(square, device="cuda"), x)
    gc.collect()
    assert torch.equal(y, x * x)


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_a_run_waits_for_the_work_that_writes_its_input(session, on_side_stream):
    # Filled once beforehand, since loading that kernel would wait for the delay.
    x = rows().fill_(1)
    with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else torch.cuda.default_stream()):
        for value in range(2, 5):
            torch.cuda.synchronize()
            torch.cuda._sleep(DELAY_CYCLES)
            x.fill_(value)
            assert not torch.cuda.current_stream().query()
            assert (session.run(None, {"x": x})[0] == value**2).all()


def test_a_dropped_output_is_not_reused_while_a_side_stream_reads_it(session):
    x, other, copy = rows(), np.zeros((1024, 2), np.float32), rows()
    for _ in range(2):
        y = square_of(session, x)
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(DELAY_CYCLES)
            copy.copy_(y)
        del y
        # Between them, these take every block that the session has.
        overwriting = [session.run_on_device(None, {"x": other}) for _ in range(4)]
        torch.cuda.synchronize()
        assert torch.equal(copy, x * x)
        del overwriting


@pytest.mark.parametrize("through_torch", [False, True])
def test_outputs_feed_back_as_a_cache(parse, through_torch):
    model = parse("""g (float[2, 1, 16] key, float[2, n, 16] past) => (float[2, m, 16] present, float[2, 1, m] scores) {
      present = Concat<axis = 1>(past, key)
      turned = Transpose<perm = [0, 2, 1]>(present)
      scores = MatMul(key, turned)
    }""")
    session = isorun.InferenceSession(model, device="cuda")
    keys = torch.randint(-4, 5, (2, 40, 16), generator=torch.Generator().manual_seed(0)).float()
    cache = torch.empty(2, 0, 16, device="cuda")
    for step in range(keys.shape[1]):
        key = keys[:, step : step + 1]
        present, scores = session.run_on_device(None, {"key": key.contiguous().cuda(), "past": cache})
        cache = torch.from_dlpack(present) if through_torch else present
        assert torch.equal(torch.from_dlpack(scores).cpu(), key @ keys[:, : step + 1].mT)
    assert torch.equal(torch.from_dlpack(present).cpu(), keys)


@pytest.mark.parametrize(("name", "dtype"), [("float16", "half"), ("bfloat16", "bfloat16"), ("bool", "bool")])
def test_narrow_types_keep_their_values(parse, name, dtype):
    model = parse(f"g ({name}[n] x) => ({name}[m] y) {{ y = Concat<axis = 0>(x, x) }}")
    x = torch.tensor([0, 1, -2]).to(getattr(torch, dtype))
    y = torch.from_dlpack(isorun.InferenceSession(model, device="cuda").run_on_device(None, {"x": x.cuda()})[0])
    assert y.dtype == x.dtype
    assert torch.equal(y.cpu(), torch.cat([x, x]))


def test_an_empty_tensor_goes_in_and_comes_out(session):
    assert square_of(session, rows(0)).shape == (0, 2)


def test_host_and_pinned_tensors_are_uploaded(session):
    for x in rows().cpu(), rows().cpu().pin_memory():
        assert torch.equal(square_of(session, x).cpu(), x * x)


def test_a_tensor_that_cannot_be_shared_is_explained(session, square):
    x = rows()
    for value, message in (x[::2], "not contiguous"), (x[1:], "aligned"), (x.clone().requires_grad_(), "detach"):
        with pytest.raises(isorun.InvalidArgument, match=f'input "x".*{message}'):
            session.run(None, {"x": value})
    with pytest.raises(isorun.InvalidArgument, match="is on cuda:0, and the session is on cpu"):
        isorun.InferenceSession(square).run(None, {"x": x})
    assert torch.equal(square_of(session, x), x * x)


def test_compiles_before_and_after_triton_does(session, square, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    # Triton looks for a kernel's names among the globals of its module.
    monkeypatch.setitem(globals(), "tl", triton.language)

    @triton.jit
    def add_one(values):
        places = values + tl.arange(0, 16)  # noqa: F821
        tl.store(places, tl.load(places) + 1)  # noqa: F821

    x = rows(8)
    y = square_of(session, x)
    add_one[(1,)](y)
    assert torch.equal(square_of(isorun.InferenceSession(square, device="cuda", cache=False), y), (x * x + 1) ** 2)


def delay_with(stream):
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(DELAY_CYCLES)


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_a_run_is_queued_on_the_callers_stream(session, on_side_stream):
    stream = torch.cuda.Stream() if on_side_stream else torch.cuda.default_stream()
    x, out = rows().fill_(1), rows()
    for value in range(2, 6):
        delay_with(stream)
        with torch.cuda.stream(stream):
            (y,) = session.run_on_device(None, {"x": x.fill_(value)}, stream=stream)
            session.run_on_device(None, {"x": y}, out={"y": out}, stream=stream)
            # The first rounds allocate and record.
            assert value < 4 or not stream.query()
            assert (out == value**4).all()


def test_readers_of_a_queued_output_follow_its_run(session):
    stream, x = torch.cuda.Stream(), rows()
    readers = [
        lambda y: y.numpy(),
        lambda y: torch.from_dlpack(y).clone().cpu().numpy(),
        lambda y: np.sqrt(session.run(None, {"x": y})[0]),
        lambda y: np.sqrt(session.run_on_device(None, {"x": y}, stream=torch.cuda.Stream())[0].numpy()),
    ]
    for value, read in enumerate(readers * 2):
        delay_with(stream)
        with torch.cuda.stream(stream):
            (y,) = session.run_on_device(None, {"x": x.fill_(value)}, stream=stream)
        assert (read(y) == value**2).all()


def test_freeing_an_output_does_not_wait_for_the_gpu(session):
    y, stream = square_of(session, rows()), torch.cuda.Stream()
    delay_with(stream)
    del y
    assert not stream.query()


def test_the_failure_of_a_queued_run_is_reported(parse):
    model = parse("g (float[4] x, int64[1] at) => (float[1] y) { y = Gather(x, at) }")
    session, x = isorun.InferenceSession(model, device="cuda"), torch.arange(4.0, device="cuda")
    (y,) = session.run_on_device(None, {"x": x, "at": torch.tensor([9]).cuda()}, stream=0)
    for use in session.wait, y.numpy:
        with pytest.raises(isorun.InvalidArgument, match=r"queued run has failed.*9"):
            use()
    assert session.run_on_device(None, {"x": x, "at": torch.tensor([3]).cuda()}, stream=0)[0].numpy() == [3]
    session.wait()


def test_weights_are_packed_from_the_gpus_memory(parse):
    model = parse("g (float[n, 64] x) => (float[n, 96] y) { y = MatMul(x, w) }")
    model.graph.initializer.add(name="w", dims=[64, 96], data_type=1, raw_data=bytes(64 * 96 * 4))
    x, w = (torch.randint(-4, 5, shape, device="cuda").float() for shape in ((5, 64), (64, 96)))
    session = isorun.InferenceSession(model, device="cuda", weights={"w": w})
    assert torch.equal(square_of(session, x), x @ w)
