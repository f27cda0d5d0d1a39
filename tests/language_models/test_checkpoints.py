"""Hugging Face checkpoints, beside NumPy. test_families.py sets each family beside `transformers`."""

import json
import pickle

import ml_dtypes
import numpy as np
import pytest
from tiny_decoder import TinyDecoder, relative_error, write_safetensors

import isorun

TOKENS = list(range(5, 190, 9))


def logits_of(model):
    return isorun.InferenceSession(model).run(None, {"input_ids": [TOKENS, TOKENS[::-1]]})[0][0]


@pytest.mark.parametrize(
    "sizes, dtype, shards",
    [
        ({}, np.float32, 1),
        ({}, ml_dtypes.bfloat16, 3),
        ({"window": 6}, np.float16, 1),
        ({"experts": 5}, ml_dtypes.bfloat16, 2),
    ],
)
def test_logits_and_tokens(sizes, dtype, shards, tmp_path):
    decoder = TinyDecoder(**sizes)
    folder = decoder.write_checkpoint(tmp_path / "model", dtype, shards)
    assert relative_error(logits_of(folder), decoder.logits(TOKENS)) < 1e-5
    decoder.require_greedy(TOKENS, list(isorun.TextGenerator(folder).generate_tokens(TOKENS, max_tokens=12)))


def test_bf16_experts_with_a_window_on_each_device(device, tmp_path):
    decoder = TinyDecoder(layers=1, window=6, experts=4)
    generator = isorun.TextGenerator(decoder.write_checkpoint(tmp_path / "model", ml_dtypes.bfloat16), device)
    decoder.require_greedy(TOKENS, list(generator.generate_tokens(TOKENS, max_tokens=8)))


def test_tied_embeddings_and_a_config_saved_on_windows(tmp_path):
    decoder = TinyDecoder()
    decoder.weights["output"] = decoder.weights["token_embd"]
    folder = decoder.write_checkpoint(tmp_path / "model", tie_word_embeddings=True)
    write_safetensors(
        folder / "model.safetensors", {name: x for name, x in decoder.tensors().items() if "lm_head" not in name}
    )
    config = folder / "config.json"
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b"\n", b"\r\n"))
    assert relative_error(logits_of(config), decoder.logits(TOKENS)) < 1e-5


def test_stop_tokens_follow_the_generation_config(decoder, tmp_path):
    folder = decoder.write_checkpoint(tmp_path / "model")
    tokens = list(isorun.TextGenerator(folder).generate_tokens(TOKENS, max_tokens=6))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [199, tokens[3]]}))
    assert list(isorun.TextGenerator(folder).generate_tokens(TOKENS)) == tokens[: tokens.index(tokens[3])]


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"model_type": "gpt2"}, '"gpt2" is not supported; these are: llama.*ONNX export'),
        ({"quantization_config": {"quant_method": "awq"}}, "quantised.*use a GGUF file"),
        ({"hidden_size": "wide"}, '"hidden_size" is invalid'),
        ({"hidden_size": 128}, r"need \[\?,128\]"),
        ({"num_hidden_layers": 10**9}, "too few for 1000000000 layers"),
        ({"hidden_act": "relu2"}, '"relu2" is not supported'),
        ({"rope_scaling": {"rope_type": "spiral"}}, '"spiral" is not supported'),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(settings, message, decoder, tmp_path):
    with pytest.raises(isorun.InvalidArgument, match=rf"config\.json: .*{message}"):
        isorun.TextGenerator(decoder.write_checkpoint(tmp_path / "model", **settings))


def test_damaged_and_missing_shards_are_named(decoder, tmp_path):
    folder = decoder.write_checkpoint(tmp_path / "model", shards=2)
    shard = folder / "model-00002-of-00002.safetensors"
    for contents, message in [
        (shard.read_bytes()[:-1], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"", "download it again"),
    ]:
        shard.write_bytes(contents)
        with pytest.raises(isorun.InvalidArgument, match=f"{shard.name}: .*{message}"):
            isorun.TextGenerator(folder)
    shard.unlink()
    with pytest.raises(isorun.InvalidArgument, match=f"{shard.name}: cannot open"):
        isorun.TextGenerator(folder)


def test_an_index_cannot_name_a_file_of_another_folder(decoder, tmp_path):
    decoder.write_checkpoint(tmp_path / "other")
    folder = decoder.write_checkpoint(tmp_path / "model", shards=2)
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"x": "../other/model.safetensors"}})
    )
    with pytest.raises(isorun.InvalidArgument, match="its own folder"):
        isorun.TextGenerator(folder)


def test_a_pickle_is_never_loaded(decoder, tmp_path):
    folder = decoder.write_checkpoint(tmp_path / "model")
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(decoder.tensors()))
    with pytest.raises(isorun.InvalidArgument, match=r"pickle.*save them as safetensors"):
        isorun.TextGenerator(folder)
