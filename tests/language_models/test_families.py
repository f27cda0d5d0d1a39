"""Each family beside `transformers`, on small seeded configurations. `-k cuda` chooses a device."""

import json

import numpy as np
import pytest
from conversion import write_gguf
from tiny_decoder import relative_error

import isorun

pytestmark = pytest.mark.long

SMALL = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 136,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "bos_token_id": 2,
}
STRETCH = {"factor": 4.0, "original_max_position_embeddings": 16}
GEMMA = {"head_dim": 24, "query_pre_attn_scalar": 24, "sliding_window": 5}
FACTORS = {"short_factor": [1.0, 1.1, 1.2, 1.3, 1.4, 1.5], "long_factor": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]}
# These are spelt as published files spell them. The present `transformers` saves some in another way.
FAMILIES = {
    "llama": {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True},
    "llama-3": {
        "rope_theta": 500.0,
        "rope_scaling": {"rope_type": "llama3", "low_freq_factor": 0.3, "high_freq_factor": 2.0, **STRETCH},
    },
    "llama-linear": {"rope_scaling": {"type": "linear", "factor": 2.0}},
    "mistral": {"sliding_window": 5, "head_dim": 24},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen2": {"rope_scaling": {"type": "yarn", **STRETCH}},
    "qwen2-window": {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "qwen3": {"head_dim": 32},
    "qwen3_moe": {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32, "norm_topk_prob": True},
    "qwen3_moe-unscaled": {
        "num_experts": 6,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 32,
        "mlp_only_layers": [0],
    },
    "gemma": {"head_dim": 24},
    "gemma2": {**GEMMA, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": {
        **GEMMA,
        "num_hidden_layers": 6,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        "rope_local_base_freq": 100.0,
    },
    "gemma3_text-scalar": {**GEMMA, "query_pre_attn_scalar": 7, "sliding_window_pattern": 2},
    "phi3": {"sliding_window": 7},
    "phi3-longrope": {
        "partial_rotary_factor": 0.75,
        "original_max_position_embeddings": 16,
        "rope_scaling": {"type": "longrope", **FACTORS},
    },
}
# GGUF has no keys for what sets these apart.
NOT_IN_GGUF = ["qwen2-window", "qwen3_moe-unscaled", "gemma3_text-scalar"]
TOKENS = np.random.default_rng(0).integers(136, size=(2, 21))


def seeded(config):
    torch, transformers = map(pytest.importorskip, ["torch", "transformers"])
    torch.manual_seed(0)
    kind = (
        transformers.AutoModelForImageTextToText if config.model_type == "gemma3" else transformers.AutoModelForCausalLM
    )
    model = kind.from_config(config, attn_implementation="eager").eval().requires_grad_(False)
    for x in model.parameters():
        x.add_(torch.randn_like(x) / (4 if x.ndim == 1 else x.shape[-1] ** 0.5))
    return model


def build(name, folder):
    """Gives the model, and leaves its checkpoint in the folder with the configuration as it is written above."""
    settings = json.dumps({"model_type": name.partition("-")[0], **SMALL, **FAMILIES[name]})
    (folder / "config.json").write_text(settings)
    model = seeded(pytest.importorskip("transformers").AutoConfig.from_pretrained(folder))
    model.save_pretrained(folder, max_shard_size="100KB")
    (folder / "config.json").write_text(settings)
    return model


def expected_logits(model, tokens):
    return model(pytest.importorskip("torch").tensor(tokens)).logits.numpy()


def require_logits(model, source, device="cpu"):
    session = isorun.InferenceSession(source, device=device)
    for tokens in TOKENS, TOKENS[:1, :9]:
        assert relative_error(session.run(None, {"input_ids": tokens})[0], expected_logits(model, tokens)) < 2e-5


@pytest.mark.parametrize("name", FAMILIES)
def test_a_checkpoint_matches(name, device, tmp_path):
    model = build(name, tmp_path)
    require_logits(model, tmp_path, device)
    prompt = TOKENS[0].tolist()
    tokens = list(
        isorun.TextGenerator(tmp_path, device, context=40).generate_tokens(prompt, max_tokens=12, stop_tokens=())
    )
    rows = expected_logits(model, [prompt + tokens])[0, len(prompt) - 1 : -1]
    assert (rows.max(-1) - rows[np.arange(12), tokens]).max() <= (1e-4 if device == "cpu" else 0.02)


@pytest.mark.parametrize("name", FAMILIES)
def test_other_spellings_match_on_the_cpu(name, tmp_path):
    model = build(name, tmp_path)
    model.save_pretrained(tmp_path / "saved", save_original_format=False)
    require_logits(model, tmp_path / "saved")
    if name not in NOT_IN_GGUF:
        require_logits(model, write_gguf(model, tmp_path / "model.gguf"))


def test_the_text_model_of_a_multimodal_gemma_on_the_cpu(tmp_path):
    vision = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "image_size": 32,
    }
    model = seeded(
        pytest.importorskip("transformers").Gemma3Config(
            text_config=SMALL | GEMMA, vision_config=vision, mm_tokens_per_image=4
        )
    )
    model.save_pretrained(tmp_path)
    require_logits(model, tmp_path)
