import json
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/python"
MODELS = ROOT.parent / "shared/models"

# The next token is the sum, modulo 7, of all that the cache holds.
DECODER = """g (int64[1, n] input_ids, float[1, 1, past, 1] "past_key_values.0.key")
    => (float[1, 1, 7] logits, float[1, 1, all, 1] "present.0.key")
    <int64[2] axes = {1, 3}, int64[1] last = {3}, float seven = {7}, float[7] ids = {0, 1, 2, 3, 4, 5, 6}> {
  floats = Cast<to = 1>(input_ids)
  keys = Unsqueeze(floats, axes)
  "present.0.key" = Concat<axis = 2>("past_key_values.0.key", keys)
  sum = ReduceSum("present.0.key")
  rest = Mod<fmod = 1>(sum, seven)
  next = Squeeze(rest, last)
  hit = Equal(next, ids)
  logits = Cast<to = 1>(hit)
}"""


@pytest.mark.parametrize("device", ["cpu", "sim:sm_80"])
def test_generation_carries_its_cache(call, parse, tmp_path, device):
    onnx.save(parse(DECODER), tmp_path / "decoder.onnx")
    words = {"type": "WordLevel", "vocab": {word: id for id, word in enumerate("abcdefg")}, "unk_token": "a"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": words}
    (tmp_path / "words.json").write_text(json.dumps(tokenizer))
    text = call(sys.executable, EXAMPLES / "generate.py", "decoder.onnx", "words.json", "b c", "-n4", "-d", device)
    assert text == "b c d g f d\n"


@pytest.mark.skipif(not MODELS.exists(), reason="needs Silero VAD")
def test_streaming_agrees_with_onnxruntime(call):
    model, recording = MODELS / "silero_vad/model.onnx", MODELS / "sample_speech.wav"
    lines = call(sys.executable, EXAMPLES / "stream_audio.py", model, recording).splitlines()
    with wave.open(str(recording)) as file:
        samples = np.pad(np.frombuffer(file.readframes(file.getnframes()), np.int16), (64, 0)) / np.float32(32768)
    session, state, expected = onnxruntime.InferenceSession(model), np.zeros((2, 1, 128), np.float32), []
    for start in range(0, len(samples) - 575, 512):
        feed = {"input": samples[None, start : start + 576], "state": state, "sr": np.array(16000)}
        speech, state = session.run(None, feed)
        expected.append(speech.item())
    np.testing.assert_allclose([float(line.split()[1]) for line in lines], expected, atol=2e-4)


@pytest.mark.long
def test_similarity_puts_the_paraphrase_first(call):
    sentences = ["A man plays a guitar.", "Shares fell on Monday.", "Someone is making music."]
    lines = call(sys.executable, EXAMPLES / "similarity.py", *sentences, timeout=600).splitlines()
    assert [line.split(" ", 1)[1] for line in lines] == [sentences[2], sentences[1]]


@pytest.mark.long
def test_an_exported_distilgpt2_writes_what_transformers_does(call, tmp_path):
    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    name, prompt = "distilbert/distilgpt2", "The capital of France is"
    call(sys.executable, EXAMPLES / "export_decoder.py", name, ".", timeout=900)
    text = call(sys.executable, EXAMPLES / "generate.py", "model.onnx", "tokenizer.json", prompt, "-n24", timeout=600)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    (expected,) = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=24, do_sample=False)
    assert text == tokenizer.decode(expected) + "\n"
    assert len(list((tmp_path / "cache").iterdir())) == 1
