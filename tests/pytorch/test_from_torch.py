"""isorun.from_torch and torch.export.save, against eager PyTorch."""

import subprocess
import sys

import numpy as np
import pytest
from folders import BUILD, COMMAND, ROOT

import isorun

pytestmark = pytest.mark.long


@pytest.fixture(params=["memory", "archive"])
def load(request, torch, tmp_path):
    """Gives a function like the module, which runs it in a session and gives a list."""

    def make(module, *args, **settings):
        model = isorun.from_torch(as_module(torch, module), args, **settings)
        if request.param == "archive":
            model.save(tmp_path / "model.pt2")
            model = tmp_path / "model.pt2"
        session = isorun.InferenceSession(model)

        def run(*args):
            leaves = torch.utils._pytree.tree_leaves(args)
            feed = {port.name: x for port, x in zip(session.get_inputs(), leaves, strict=True)}
            return [torch.from_dlpack(output) for output in session.run_on_device(None, feed)]

        run.session = session
        return run

    with torch.no_grad():
        yield make


def as_module(torch, function):
    if isinstance(function, torch.nn.Module):
        return function
    return type("Function", (torch.nn.Module,), {"forward": staticmethod(function)})()


def assert_same(torch, run, module, *args, **tolerances):
    torch.testing.assert_close(run(*args), torch.utils._pytree.tree_leaves(module(*args)), **tolerances)


def test_nothing_is_written_to_disk(torch, tmp_path):
    layer, x = torch.nn.Linear(3, 2), torch.randn(4, 3)
    (y,) = isorun.InferenceSession(isorun.from_torch(layer, x)).run(["output"], {"input": x})
    np.testing.assert_allclose(y, layer(x).detach(), rtol=1e-5, atol=1e-6)
    assert list(tmp_path.iterdir()) == []


def test_weights_can_be_replaced_or_compiled_in(torch, tmp_path):
    layer, x = torch.nn.Linear(3, 2), torch.zeros(1, 3)
    model = isorun.from_torch(layer, x)
    given = isorun.InferenceSession(model, weights={"bias": np.float32([4, 5])})
    assert given.run(None, {"input": x})[0].tolist() == [[4, 5]]
    isorun.compile(model).save(tmp_path / "m.isorun")
    assert isorun.InferenceSession(tmp_path / "m.isorun").run(None, {"input": x})[0].tolist() == [layer.bias.tolist()]


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
@pytest.mark.parametrize("settings", [{"num_layers": 2, "bidirectional": True}, {"bias": False, "batch_first": True}])
def test_recurrent_layers(torch, load, kind, settings):
    projection = {"proj_size": 3} if kind == "LSTM" and "bias" not in settings else {}
    layer, x = getattr(torch.nn, kind)(4, 6, **settings, **projection).eval(), torch.randn(5, 2, 4)
    if torch.export.export(layer, (x,)).graph.output_node().args[0][1].meta["val"].ndim == 3:
        assert_same(torch, load(layer, x), layer, x)
    else:
        with pytest.raises(isorun.InvalidArgument, match="a dimension too many"):
            load(layer, x)
    layer.register_forward_hook(lambda layer, inputs, results: results[0])
    assert_same(torch, load(layer, x), layer, x)


def test_autocast_regions(torch, load):
    def function(x):
        with torch.autocast("cpu", torch.bfloat16):
            y = x @ x.T
        return y, y.float() + 1

    x = torch.randint(-4, 5, (3, 8)).float()
    assert_same(torch, load(function, x), function, x)


def test_a_changed_input_is_given_back(torch, load):
    run = load(lambda x: x[0].add_(1).sum(), torch.zeros(2, 2))
    assert [output.name for output in run.session.get_outputs()] == ["output", "x_updated"]
    assert [output.tolist() for output in run(torch.zeros(2, 2))] == [2, [[1, 1], [0, 0]]]


def test_guards_find_nested_inputs(torch, load):
    def function(batch):
        return batch["Mask"][0] * 2 if batch["Mask"][0].shape[0] % 3 == 0 else batch["Mask"][0]

    run = load(function, {"Mask": [torch.ones(6)]}, dynamic_shapes=({"Mask": [{0: torch.export.Dim.DYNAMIC}]},))
    assert_same(torch, run, function, {"Mask": [torch.ones(9)]})
    with pytest.raises(isorun.InvalidArgument, match="exported for sizes with"):
        run({"Mask": [torch.ones(7)]})


def test_a_dynamic_size_that_is_fixed_at_1_is_not_squeezed(torch):
    module = as_module(torch, lambda x: x.squeeze() + 1)
    model = isorun.from_torch(module, torch.ones(2, 1, 3), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    session = isorun.InferenceSession(model, shapes={"x": [1, 1, 3]})
    assert session.run(None, {"x": torch.ones(1, 1, 3)})[0].tolist() == [[2, 2, 2]]


def test_an_integer_argument_may_be_dynamic(torch, load):
    def function(x, count):
        return x[:count] * count

    run = load(function, torch.ones(9), 3, dynamic_shapes=(None, torch.export.Dim.DYNAMIC))
    assert_same(torch, run, function, torch.randn(9), 5)


def test_pytorch_decomposes_what_the_importer_lacks(torch, load):
    def function(x):
        x = torch.nn.functional.softshrink(x).relu_()
        return torch.kron(x, x), torch.nn.functional.channel_shuffle(x[None], 2), torch.tensor_split(x, 3)

    x = torch.randn(4, 3)
    assert_same(torch, load(function, x), function, x)


def test_vmap(torch, load):
    def function(x):
        return torch.vmap(lambda row: torch.outer(row, row).softmax(0))(x)

    x = torch.randn(3, 4)
    assert_same(torch, load(function, x), function, x)


def test_complex_tensors_come_and_go_as_pairs(torch, load):
    z = torch.randn(3, dtype=torch.complex64)
    (pairs,) = load(lambda z: z * z, z)(torch.view_as_real(z))
    torch.testing.assert_close(torch.view_as_complex(pairs), z * z)
    with pytest.raises(isorun.InvalidArgument, match=r"aten\.sin.* not supported for complex numbers"):
        load(lambda z: z.sin(), z)


def test_a_complex_buffer_and_a_spectrogram(torch, load):
    class Features(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("turns", torch.polar(torch.ones(9), torch.randn(9)))
            self.register_buffer("window", torch.hann_window(12))

        def forward(self, x):
            spectra = torch.stft(x, 16, 4, 12, self.window, return_complex=True)
            return torch.view_as_real(spectra * self.turns[:, None]), spectra[..., :-1].abs() ** 2

    module = Features()
    run = load(module, torch.randn(2, 64), dynamic_shapes=({1: torch.export.Dim.DYNAMIC},))
    assert_same(torch, run, module, torch.randn(2, 100))


def test_random_operators_draw_anew(torch, load):
    def function(x):
        return torch.rand_like(x), torch.randn_like(x), torch.nn.functional.dropout(x, 0.25)

    x = torch.ones(100_000)
    run = load(function, x)
    (uniform, normal, kept), again = run(x), run(x)
    figures = [uniform.mean(), uniform.var(), normal.mean(), normal.var(), kept.mean(), (kept == 0).float().mean()]
    assert figures == pytest.approx([0.5, 1 / 12, 0, 1, 1, 0.25], abs=0.02)
    assert not torch.equal(uniform, again[0])


def test_a_module_must_be_exported_first(torch):
    with pytest.raises(isorun.InvalidArgument, match=r"give it to isorun\.from_torch"):
        isorun.InferenceSession(torch.nn.ReLU())


def test_the_samples_of_opinfo(torch, tmp_path):
    here = ROOT / "tests/pytorch"
    subprocess.run(
        [sys.executable, here / "opinfo_cases.py", tmp_path], check=True, env={"PYTHONPATH": BUILD / "python"}
    )
    result = subprocess.run([COMMAND, "check", tmp_path, "--expect", here / "expectations.toml"], capture_output=True)
    assert result.returncode == 0, result.stdout.decode()
    assert len(list(tmp_path.glob("core/*"))) >= 186


@pytest.mark.parametrize("library", ["torchvision", "timm", "transformers"])
def test_architectures_match_through_both_routes(torch, library):
    pytest.importorskip(library)
    from networks import ARCHITECTURES, ROUTES, TOLERANCE, make_case, worst_error

    names = [name for name in ARCHITECTURES if name.startswith(library)]
    errors = {(name, route): worst_error(make_case(name), route) for name in names for route in ROUTES}
    assert {key: error for key, error in errors.items() if not error <= TOLERANCE} == {}
