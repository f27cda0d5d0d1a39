"""torch.compile(backend="isorun"), against eager PyTorch."""

import copy
import ctypes
import gc
import weakref

import numpy as np
import pytest

import isorun

pytestmark = pytest.mark.long


@pytest.fixture(params=["cpu", "cuda"])
def home(request, torch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs cuda")
    torch.backends.cudnn.allow_tf32 = False
    with torch.no_grad():
        yield request.param


@pytest.fixture
def compile(torch):
    return lambda function, **settings: torch.compile(function, backend="isorun", **{"fullgraph": True} | settings)


@pytest.fixture
def layers(torch, home):
    nn = torch.nn
    return nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(inplace=True), nn.Linear(16, 4)).to(home).eval()


def test_dynamic_sizes_need_one_compile(torch, compile, layers, home):
    compiled = compile(layers, dynamic=True)
    compiled(torch.randn(5, 8, device=home))
    with torch.compiler.set_stance("fail_on_recompile"):
        for rows in 2, 9, 300:
            x = torch.randn(rows, 8, device=home)
            torch.testing.assert_close(compiled(x), layers(x))


CHANGES = {
    "in place": lambda layers: layers[0].weight.mul_(2),
    "through data": lambda layers: layers[0].weight.data.add_(1),
    "through a view": lambda layers: layers[3].weight.data[1].add_(1),
    "new data": lambda layers: setattr(layers[3].weight, "data", layers[3].weight.data * 3),
    "new parameter": lambda layers: setattr(layers[1], "bias", type(layers[1].bias)(layers[1].bias + 1)),
    "buffer": lambda layers: layers[1].running_var.add_(5),
    "state dict": lambda layers: layers.load_state_dict({k: v + 1 for k, v in layers.state_dict().items()}),
}


@pytest.mark.parametrize(
    ("change", "freeze"), [(x, freeze) for x in CHANGES for freeze in (False, True) if not (freeze and "through" in x)]
)
def test_a_changed_weight_is_never_stale(torch, compile, layers, home, change, freeze):
    x = torch.randn(3, 8, device=home)
    first, second = (compile(f, options={"freeze": freeze}) for f in (layers, lambda x: layers(x) + 1))
    for _ in range(5):
        torch.testing.assert_close(first(x), before := layers(x))
        torch.testing.assert_close(second(x), before + 1)
        CHANGES[change](layers)
    assert not torch.allclose(layers(x), before)


@pytest.mark.parametrize("freeze", [False, True])
def test_weights_are_bound_once(torch, compile, layers, home, monkeypatch, freeze):
    x = torch.randn(3, 8, device=home)
    first, second = (compile(f, options={"freeze": freeze}) for f in (layers, lambda x: layers(x) + 1))
    first(x), second(x)
    monkeypatch.setattr(isorun._native, "Session", None)
    for _ in range(2):
        torch.testing.assert_close(first(x), expected := layers(x))
        torch.testing.assert_close(second(x), expected + 1)


@pytest.mark.parametrize("freeze", [False, True])
def test_swapped_data_is_seen(torch, compile, home, freeze):
    layer, x = torch.nn.Linear(8, 8, device=home), torch.randn(3, 8, device=home)
    compiled, first = compile(layer, options={"freeze": freeze}), layer.weight.data
    for data in [first, first * 2, first, first.T, torch.randn(8, 16, device=home)[:, ::2]] * 2:
        layer.weight.data = data
        torch.testing.assert_close(compiled(x), layer(x))


def raw_view(torch, tensor):
    """Over the tensor's address, with nothing that PyTorch could know it by."""
    if tensor.is_cpu:
        return np.ctypeslib.as_array((ctypes.c_float * tensor.numel()).from_address(tensor.data_ptr()))
    interface = {"shape": (tensor.numel(),), "typestr": "<f4", "data": (tensor.data_ptr(), False), "version": 2}
    return torch.as_tensor(type("Memory", (), {"__cuda_array_interface__": interface})(), device=tensor.device)


VIEWS = {
    "data": lambda torch, tensor: tensor.data.view(-1),
    "numpy": lambda torch, tensor: tensor.detach().numpy().reshape(-1),
    "dlpack": lambda torch, tensor: torch.from_dlpack(tensor.detach()).view(-1),
    "address": raw_view,
}


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("route", VIEWS)
def test_a_write_through_a_kept_view_is_never_stale(torch, compile, layers, home, route, when):
    if route == "numpy" and home != "cpu":
        pytest.skip("NumPy has only host memory")
    compiled, x = compile(layers), torch.randn(3, 8, device=home)
    if when == "after":
        compiled(x)
    views = [VIEWS[route](torch, tensor) for tensor in (layers[3].weight, layers[1].running_mean, layers[3].bias)]
    for view in views * 4:
        before = compiled(x)
        view[:] -= 0.5
        torch.testing.assert_close(compiled(x), layers(x))
        assert not torch.allclose(layers(x), before)


def test_one_changed_element_of_a_large_weight_is_seen(torch, compile, home):
    layer, x = torch.nn.Linear(1031, 2053, bias=False, device=home), torch.eye(1031, device=home)[[0, 515, 1030]]
    compiled, view = compile(layer, options={"threads": 3}), raw_view(torch, layer.weight)
    for place in 0, 1031 * 1000 + 515, -1:
        compiled(x)
        view[place] = 7
        torch.testing.assert_close(compiled(x), layer(x))


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_a_buffer_that_another_graph_changes_is_not_frozen(torch, compile, layers, home, mode):
    with getattr(torch, mode)():
        layers[1].running_mean, x = torch.zeros(16, device=home), torch.randn(3, 8, device=home)
        reader, writer = (
            compile(f, options={"freeze": True}) for f in (layers, lambda: layers[1].running_mean.sub_(1))
        )
        for _ in range(5):
            torch.testing.assert_close(reader(x), layers(x))
            writer()


def test_weights_in_a_mapped_file_may_change(torch, compile, tmp_path):
    layer, x = torch.nn.Linear(4, 4).requires_grad_(False), torch.randn(2, 4)
    torch.save(layer.state_dict(), tmp_path / "weights.pt")
    mapped = torch.load(tmp_path / "weights.pt", mmap=True)
    layer.load_state_dict(mapped, assign=True)
    compiled = compile(layer)
    before = compiled(x)
    mapped["bias"] += 1
    torch.testing.assert_close(compiled(x), before + 1)


def test_modules_of_one_class_share_code_and_not_weights(torch, compile, layers, home):
    other = copy.deepcopy(layers)
    other[0].weight.neg_()
    x = torch.randn(3, 8, device=home)
    compiled = compile(lambda module, x: module(x))
    compiled(layers, x)
    with torch.compiler.set_stance("fail_on_recompile"):
        for module in other, layers, other:
            torch.testing.assert_close(compiled(module, x), module(x))
    storage = weakref.ref(other[0].weight.untyped_storage())
    del other, module
    gc.collect()
    assert storage() is None


def test_inference_mode(torch, compile, home):
    with torch.inference_mode():
        layer, x = torch.nn.Linear(4, 4, device=home), torch.randn(2, 4, device=home)
        compiled = compile(layer)
        compiled(x)
        layer.weight.mul_(2)
        torch.testing.assert_close(compiled(x), layer(x))


STRIDED = {
    "transposed": lambda x: x.transpose(0, 2),
    "sliced": lambda x: x[1:, ::2, 1:],
    "expanded": lambda x: x[:1].expand(3, -1, -1),
    "unaligned": lambda x: x.flatten()[1:61].view(3, 4, 5),
}


@pytest.mark.parametrize("layout", STRIDED)
def test_strided_inputs(torch, compile, home, layout):
    def function(x):
        return x.contiguous().flatten().cumsum(0), x.sin()

    x = STRIDED[layout](torch.randn(4, 6, 8, device=home))
    for got, want in zip(compile(function)(x), function(x), strict=True):
        torch.testing.assert_close(got, want, check_stride=True)


@pytest.mark.parametrize("layout", ["transposed", "sliced", "unaligned"])
def test_inputs_are_changed_in_place(torch, compile, home, layout):
    def function(x, y):
        x[1].add_(y)
        x.contiguous().mul_(2)
        return x.sum()

    ours, theirs = (torch.arange(192.0, device=home).view(4, 6, 8) for _ in range(2))
    y = torch.tensor(3.0, device=home)
    torch.testing.assert_close(compile(function)(STRIDED[layout](ours), y), function(STRIDED[layout](theirs), y))
    torch.testing.assert_close(ours, theirs)


def test_a_changed_input_may_not_overlap_another(torch, compile, home):
    compiled, x = compile(lambda a, b: a.add_(1).sum() + b.sum()), torch.zeros(64, device=home)
    assert compiled(x[:32:2], x[32:]) == 16
    for changed, read in (x[:32:2], x[:32]), (x[:32], x[16:48]), (x[:32], x[1:33]):
        with pytest.raises(isorun.InvalidArgument, match="overlaps another"):
            compiled(changed, read)


def test_results_share_memory_as_in_eager(torch, compile, home):
    def function(x):
        y = x + 1
        return x[1:].T, y[0], y, y

    x = torch.zeros(3, 4, device=home)
    view, row, y, again = compile(function)(x)
    view.fill_(7), row.fill_(9)
    assert (x.sum().item(), y.sum().item()) == (56, 44)
    assert y is again


def test_buffers_change_as_in_eager(torch, compile, layers, home):
    eager = copy.deepcopy(layers.train())
    compiled = compile(layers)
    for _ in range(2):
        x = torch.randn(6, 8, device=home)
        torch.testing.assert_close(compiled(x), eager(x))
    torch.testing.assert_close(layers.state_dict(), eager.state_dict())


def test_numbers_that_change_between_calls(torch, compile, home):
    def function(x, count, scale):
        return x[:count] * scale + count, x.shape[0] + count

    compiled = compile(function, dynamic=True)
    for count, scale in (3, 0.5), (4, 1.5), (-2, 2.5), (-3, 0.1):
        x = torch.randn(7, device=home)
        torch.testing.assert_close(compiled(x, count, scale), function(x, count, scale))


def test_settings_that_must_be_known_are_compiled_again(torch, compile, home):
    def function(x, stride, order, beta):
        y = torch.conv1d(x, x, stride=stride, padding=4)
        return torch.linalg.vector_norm(y, order, 0), torch.baddbmm(x[..., :2] / 0, x, x.mT, beta=beta)

    compiled, x = compile(function, dynamic=True), torch.randn(3, 2, 5, device=home)
    for settings in (2, 3.0, 0.5), (3, 3.0, 0.0), (3, 1.5, 0.5), (3, 2.5, 0.0):
        torch.testing.assert_close(compiled(x, *settings), function(x, *settings))


def test_sizes_that_depend_on_data(torch, compile, home):
    def function(x):
        return x[x > 0] * 2, (x > 0).sum().item() + 1

    compiled = compile(function)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True):
        for _ in range(2):
            x = torch.randn(20, device=home)
            torch.testing.assert_close(compiled(x), function(x))


def test_complex_numbers(torch, compile, home):
    def function(z, x):
        w = (z.conj() * x + 2 - torch.complex(x, -x)) / z.exp()
        w.real[0] = 3
        return w.T, torch.cat([-z, x.to(z.dtype)])[::2].angle(), z.conj(), z.imag, torch.fft.irfft2(w)

    z, x = torch.randn(3, 4, dtype=torch.complex64, device=home), torch.randn(3, 4, device=home)
    for given in z, z.conj():
        torch.testing.assert_close(compile(function)(given, x), function(given, x), rtol=1e-5, atol=1e-5)


def test_vmap(torch, compile, layers, home):
    def function(x):
        y = torch.vmap(lambda row: torch.outer(row, row).softmax(0))(layers(x))
        return torch.nn.functional.scaled_dot_product_attention(y[None], y[None], y[None], is_causal=True)

    x = torch.randn(3, 8, device=home)
    torch.testing.assert_close(compile(function)(x), function(x))


def test_control_flow(torch, compile, home):
    def function(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return torch.while_loop(lambda y: y.abs().sum() < 100, lambda y: (y * 2,), (y,))[0]

    compiled = compile(function)
    for x in torch.ones(4, device=home), -torch.ones(4, device=home):
        torch.testing.assert_close(compiled(x), function(x))


def test_autocast(torch, compile, layers, home):
    def function(x):
        with torch.autocast(home, enabled=False):
            exact = x @ x.T
        return layers(x), exact

    x = torch.randn(5, 8, device=home)
    with torch.autocast(home, torch.bfloat16):
        got, want = compile(function)(x), function(x)
    assert [y.dtype for y in got] == [torch.bfloat16, torch.float32]
    torch.testing.assert_close(got[0], want[0], atol=2**-8, rtol=2**-7)
    torch.testing.assert_close(got[1], want[1])


def test_pytorch_decomposes_what_the_importer_lacks(torch, compile, home):
    def function(x):
        return torch.nn.functional.smooth_l1_loss(x, x.flip(0)) + torch.kron(x, x).sinc(), torch.tensor_split(
            x.ravel(), 2
        )

    x = torch.randn(3, 3, device=home)
    torch.testing.assert_close(compile(function)(x), function(x))


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_path_of_transformer_layers(torch, compile, home, norm_first):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=norm_first).to(home).eval()
    x = torch.randn(2, 5, 16, device=home)
    padding = torch.arange(5, device=home) >= torch.tensor([[5], [3]], device=home)
    causal = torch.ones(5, 5, dtype=torch.bool, device=home).triu(1)
    for masks in {}, {"src_key_padding_mask": padding}, {"src_mask": causal, "src_key_padding_mask": padding}:
        torch.testing.assert_close(compile(layer)(x, **masks), layer(x, **masks))
    torch.testing.assert_close(compile(layer.self_attn)(x, x, x), layer.self_attn(x, x, x))


def test_unsupported_operators_are_listed_with_their_lines(torch, compile):
    def function(x):
        y = torch.linalg.eigvalsh(x)
        return torch.special.airy_ai(y)

    line = function.__code__.co_firstlineno
    with pytest.raises(Exception, match="2 unsupported operators") as caught:
        compile(function)(torch.eye(3))
    assert f"eigh.default at {__file__}:{line + 1}" in str(caught.value)
    assert f"special_airy_ai.default at {__file__}:{line + 2}" in str(caught.value)


def test_gradients_are_refused(torch, compile):
    with pytest.raises(Exception, match=r"need gradients.*torch\.no_grad"):
        compile(torch.nn.Linear(2, 2))(torch.ones(2))


def test_options(torch, compile):
    x = torch.randn(4)
    torch.testing.assert_close(compile(torch.nn.Tanh(), options={"device": "vm"})(x), x.tanh())
    with pytest.raises(Exception, match='no option "fast"'):
        compile(lambda x: x + 1, options={"fast": True})(x)
    with pytest.raises(Exception, match="must be True or False"):
        compile(lambda x: x + 2, options={"freeze": "no"})(x)


def test_a_call_follows_the_current_stream_and_does_not_wait(torch, compile, layers, home):
    if home != "cuda":
        pytest.skip("needs cuda")
    compiled, x = compile(layers), torch.zeros(3, 8, device=home)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(4):
            compiled(x.add_(0))
        stream.synchronize()
        torch.cuda._sleep(1_000_000_000)
        y = compiled(x.add_(1))
        assert not stream.query()
    stream.synchronize()
    torch.testing.assert_close(y, layers(x))


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_llama_generates_with_its_forward_compiled(torch, compile, home, cache):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=200, num_hidden_layers=2, initializer_range=0.2, **sizes)
    model = transformers.LlamaForCausalLM(config).to(home).eval()
    prompt = torch.randint(3, 200, (1, 7), device=home)
    settings = {"max_new_tokens": 16, "min_new_tokens": 16, "cache_implementation": cache, "disable_compile": True}
    want = model.generate(prompt, do_sample=False, **settings)
    model.forward = compile(model.forward, fullgraph=False)
    assert model.generate(prompt, do_sample=False, **settings).tolist() == want.tolist()
    assert len(set(want[0].tolist())) > 10
    assert 1 <= torch._dynamo.utils.counters["stats"]["unique_graphs"] <= 4
