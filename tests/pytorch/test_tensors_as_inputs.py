"""PyTorch's tensors as the inputs of an ordinary session."""

import gc
import weakref

import numpy as np
import onnx
import pytest

import isorun

torch = pytest.importorskip("torch")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
MODEL = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["" : 21]> g (float[n] x) => (float[n] y) {y = Relu(x)}'
)


@pytest.mark.parametrize("device", DEVICES)
def test_views_and_lazy_signs_are_read_as_their_values(device):
    session = isorun.InferenceSession(MODEL, device=device)
    whole = torch.arange(-40.0, 40, device=device)
    for x in whole, whole[16:], torch.tensor([1 - 2j], device=device).conj().imag, torch.nn.Parameter(whole, False):
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x.relu().cpu().numpy())
    with pytest.raises(isorun.InvalidArgument, match="require gradient"):
        session.run(None, {"x": whole.clone().requires_grad_()})


def test_an_input_is_let_go_after_the_run():
    array = np.ones(64, np.float32)
    watched = weakref.ref(array)
    isorun.InferenceSession(MODEL).run(None, {"x": torch.from_numpy(array)})
    del array
    gc.collect()
    assert watched() is None


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("on_side_stream", [False, True])
def test_a_run_follows_the_work_that_makes_its_input(on_side_stream):
    session = isorun.InferenceSession(MODEL, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else torch.cuda.default_stream()):
        x = torch.zeros(64, device="cuda")
        session.run(None, {"x": x})
        torch.cuda._sleep(50_000_000)
        x.add_(1)
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], np.ones(64))
