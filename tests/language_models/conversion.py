"""A model of `transformers` as a GGUF file, by the conventions of that format."""

import json

import gguf
import numpy as np

ARCHITECTURES = {"mistral": "llama", "mixtral": "llama", "qwen3_moe": "qwen3moe", "gemma3_text": "gemma3"}


def add_rotary(writer, model, head):
    rope = model.config.rope_parameters
    if "sliding_attention" in rope:
        writer.add_float32(f"{writer.arch}.rope.freq_base_swa", rope["sliding_attention"]["rope_theta"])
        rope = rope["full_attention"]
    turned = int(head * rope.get("partial_rotary_factor", 1))
    writer.add_rope_dimension_count(turned)
    writer.add_rope_freq_base(rope["rope_theta"])
    if original := rope.get("original_max_position_embeddings"):
        writer.add_rope_scaling_orig_ctx_len(original)
    if rope["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    elif rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** -(np.arange(0, turned, 2) / turned)
        writer.add_tensor("rope_freqs.weight", np.float32(plain / model.model.rotary_emb.inv_freq.numpy()))
    elif rope["rope_type"] == "longrope":
        writer.add_rope_scaling_attn_factors(model.model.rotary_emb.attention_scaling)
        for length in "short", "long":
            writer.add_tensor(f"rope_factors_{length}.weight", np.float32(rope[f"{length}_factor"]))


def add_settings(writer, model):
    config = model.config
    head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    optional = {
        "sliding_window": writer.add_sliding_window,
        "num_experts_per_tok": writer.add_expert_used_count,
        "attn_logit_softcapping": writer.add_attn_logit_softcapping,
        "final_logit_softcapping": writer.add_final_logit_softcapping,
    }
    for name, add in optional.items():
        if value := getattr(config, name, None):
            add(value)
    add_rotary(writer, model, head)
    return head


def add_byte_pair_tokenizer(writer, tokenizer):
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    kinds = [
        gguf.TokenType.CONTROL if number in tokenizer.added_tokens_decoder else gguf.TokenType.NORMAL
        for number in range(len(tokens))
    ]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_chat_template(tokenizer.chat_template)


def names_of(model):
    """The name in the file of each parameter."""
    architecture = ARCHITECTURES.get(model.config.model_type, model.config.model_type)
    number = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    known = gguf.get_tensor_name_map(number, model.config.num_hidden_layers)
    names = {name: known.get_name(name, (".weight", ".bias")) for name, _ in model.named_parameters()}
    stacks = {"gate_up_proj": "ffn_gate_up_exps", "down_proj": "ffn_down_exps"}
    for name in filter(lambda name: ".experts." in name, names):
        names[name] = f"blk.{name.split('.')[2]}.{stacks[name.split('.')[-1]]}.weight"
    return architecture, names


def reorder_pairs(rows, head, to_file):
    """Llama's files keep the two elements of a rotary pair next to each other."""
    split = (2, head // 2) if to_file else (head // 2, 2)
    return rows.reshape(-1, *split, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def write_gguf(model, path, tokenizer=None):
    architecture, names = names_of(model)
    writer = gguf.GGUFWriter(path, architecture)
    head = add_settings(writer, model)
    if tokenizer:
        add_byte_pair_tokenizer(writer, tokenizer)
    for name, parameter in model.named_parameters():
        x = parameter.detach().numpy()
        if architecture == "llama" and (".q_proj" in name or ".k_proj" in name):
            x = reorder_pairs(x, head, True)
        writer.add_tensor(names[name], x + 1 if architecture.startswith("gemma") and "norm" in name else x)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
