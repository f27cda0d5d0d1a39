"""Reproducible code gives a language model the same logits and draws everywhere."""

import numpy as np
import pytest
from tiny_decoder import TinyDecoder

import isorun

PROMPT = [3, 141, 59, 26, 53]
DRAWS = {"max_tokens": 12, "temperature": 1.5, "top_k": 50, "top_p": 0.9, "seed": 4}


def logits(path, device, tokens):
    session = isorun.InferenceSession(path, device=device, reproducible=True)
    return session.run(None, {"input_ids": np.array(tokens)})[0]


@pytest.mark.parametrize(
    ("kind", "experts"),
    [
        ("Q4_K", 0),
        *(
            pytest.param(*each, marks=pytest.mark.long)
            for each in [("F32", 0), ("F16", 0), ("BF16", 0), ("Q4_1", 0), ("Q6_K", 0), ("IQ4_NL", 0), ("Q8_0", 3)]
        ),
    ],
)
def test_logits_depend_on_neither_the_device_nor_the_other_tokens(kind, experts, device, tmp_path):
    decoder = TinyDecoder(layers=1, width=256, inner=512, experts=experts)
    path = decoder.write_gguf(tmp_path / "model.gguf", lambda name: kind)
    tokens = np.arange(18).reshape(2, 9) * 11
    want = logits(path, "cpu", tokens)
    np.testing.assert_allclose(want[1], decoder.logits(tokens[1]), atol=2e-3)
    assert logits(path, device, tokens).tobytes() == want.tobytes()
    assert logits(path, device, tokens[1:, :2]).tobytes() == want[1, :2].tobytes()


def test_draws_are_the_same_on_each_device_alone_or_in_a_batch(gguf_file, device):
    want = list(isorun.TextGenerator(gguf_file, context=32, reproducible=True).generate_tokens(PROMPT, **DRAWS))
    generator = isorun.TextGenerator(gguf_file, device, context=48, reproducible=True)
    assert list(generator.generate_tokens(PROMPT, **DRAWS)) == want
    assert [step[0] for step in generator.generate_tokens([PROMPT, list(range(30, 50))], **DRAWS)] == want
