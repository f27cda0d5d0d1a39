"""A small seeded decoder: what it computes, in NumPy, and its files in each format."""

import json
from dataclasses import dataclass
from functools import cached_property

import gguf
import ml_dtypes
import numpy as np

EPSILON, BASE = 1e-5, 1000.0
TYPE_NAMES = {np.float32: "F32", np.float16: "F16", ml_dtypes.bfloat16: "BF16"}
LAYER_NAMES = {
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    "attn_output": "self_attn.o_proj",
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
    "ffn_gate_inp": "block_sparse_moe.gate",
}


def relative_error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def write_safetensors(path, tensors):
    header, offset = {}, 0
    for name, array in tensors.items():
        header[name] = {
            "dtype": TYPE_NAMES[array.dtype.type],
            "shape": array.shape,
            "data_offsets": [offset, offset := offset + array.nbytes],
        }
    text = json.dumps(header).encode()
    path.write_bytes(
        b"".join([len(text).to_bytes(8, "little"), text, *(array.tobytes() for array in tensors.values())])
    )


def random_blocks(random, kind, shape):
    """Any bytes are valid blocks. These are the ones whose weights have about the size of trained ones."""
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    count, kept = np.prod(shape) // elements, []
    while sum(map(len, kept)) < min(count, 500):
        blocks = random.integers(256, size=(20000, size), dtype=np.uint8)
        with np.errstate(all="ignore"):
            spread = np.sqrt(np.square(gguf.dequantize(blocks, kind)).mean(-1))
        kept.append(blocks[(spread > 0.01) & (spread < 0.1)])
    return random.choice(np.concatenate(kept), count).reshape(*shape[:-1], -1)


@dataclass
class TinyDecoder:
    """A Llama or, with experts, a Mixtral. `weights` have the names of GGUF and the order of `transformers`."""

    layers: int = 2
    width: int = 64
    inner: int = 96
    heads: int = 4
    kv_heads: int = 2
    vocabulary: int = 200
    window: int = 0
    experts: int = 0
    stop_token: int | None = None

    @property
    def head(self):
        return self.width // self.heads

    @cached_property
    def weights(self):
        shared, stack = self.kv_heads * self.head, [self.experts] * (self.experts > 0)
        layer = {
            "attn_norm": [self.width],
            "ffn_norm": [self.width],
            "attn_q": [self.width] * 2,
            "attn_output": [self.width] * 2,
        }
        layer |= {"attn_k": [shared, self.width], "attn_v": [shared, self.width]}
        for part, shape in (
            ("gate", [self.inner, self.width]),
            ("up", [self.inner, self.width]),
            ("down", [self.width, self.inner]),
        ):
            layer[f"ffn_{part}{'_exps' * len(stack)}"] = stack + shape
        if self.experts:
            layer["ffn_gate_inp"] = [self.experts, self.width]
        shapes = {
            "token_embd": [self.vocabulary, self.width],
            "output_norm": [self.width],
            "output": [self.vocabulary, self.width],
        }
        shapes |= {f"blk.{number}.{name}": shape for number in range(self.layers) for name, shape in layer.items()}
        random = np.random.default_rng(0)
        noise = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        return {name: 1 + x / 8 if x.ndim == 1 else x / x.shape[-1] ** 0.5 for name, x in noise.items()}

    def logits(self, tokens):
        """[tokens, vocabulary]"""
        weights = {name: x.astype(np.float64) for name, x in self.weights.items()}
        places = np.arange(len(tokens))
        angles = np.outer(places, BASE ** (-np.arange(0, self.head, 2) / self.head))
        distance = places[:, None] - places
        hidden = (distance < 0) | (distance >= (self.window or len(tokens)))

        def norm(x, name):
            return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * weights[name]

        def heads(x, name):
            split = (x @ weights[name].T).reshape(len(x), -1, self.head).swapaxes(0, 1)
            return split.repeat(self.heads // len(split), 0)

        def turned(x):
            first, second = np.split(x, 2, -1)
            return np.concatenate(
                [first * np.cos(angles) - second * np.sin(angles), second * np.cos(angles) + first * np.sin(angles)], -1
            )

        def gated(x, gate, up, down):
            return (x @ gate.T / (1 + np.exp(-x @ gate.T)) * (x @ up.T)) @ down.T

        x = weights["token_embd"][tokens]
        for layer in (f"blk.{number}." for number in range(self.layers)):
            q, k, v = (heads(norm(x, layer + "attn_norm"), f"{layer}attn_{part}") for part in "qkv")
            shares = softmax(np.where(hidden, -np.inf, turned(q) @ turned(k).swapaxes(1, 2) / self.head**0.5))
            x = x + (shares @ v).swapaxes(0, 1).reshape(x.shape) @ weights[layer + "attn_output"].T
            normal = norm(x, layer + "ffn_norm")
            matrices = [weights[f"{layer}ffn_{part}{'_exps' * (self.experts > 0)}"] for part in ("gate", "up", "down")]
            if not self.experts:
                x = x + gated(normal, *matrices)
                continue
            affinities = normal @ weights[layer + "ffn_gate_inp"].T
            shares = softmax(np.where(affinities >= np.sort(affinities)[:, -2:-1], affinities, -np.inf))
            x = x + sum(share[:, None] * gated(normal, *own) for share, *own in zip(shares.T, *matrices, strict=True))
        return norm(x, "output_norm") @ weights["output"].T

    def require_greedy(self, prompt, tokens, slack=0.02):
        """Each of the tokens must be the likeliest, or short of that by no more than rounding explains."""
        rows = self.logits([*prompt, *tokens])[len(prompt) - 1 : -1]
        assert len(tokens) > 0
        assert (rows.max(-1) - rows[np.arange(len(tokens)), tokens]).max() <= slack

    def write_gguf(self, path, kind_of=lambda name: "F32", change=lambda writer: None, **options):
        """Where `kind_of` gives a matrix a narrower type, `weights` become what the file then holds."""
        writer = gguf.GGUFWriter(path, "llama", **options)
        writer.add_block_count(self.layers)
        writer.add_context_length(128)
        writer.add_embedding_length(self.width)
        writer.add_feed_forward_length(self.inner)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.kv_heads)
        writer.add_rope_freq_base(BASE)
        writer.add_layer_norm_rms_eps(EPSILON)
        writer.add_vocab_size(self.vocabulary)
        writer.add_tokenizer_model("no_vocab")
        if self.window:
            writer.add_sliding_window(self.window)
        if self.experts:
            writer.add_expert_count(self.experts)
            writer.add_expert_used_count(2)
        if self.stop_token is not None:
            writer.add_eos_token_id(self.stop_token)
        random = np.random.default_rng(1)
        for name, x in self.weights.items():
            kind = gguf.GGMLQuantizationType[kind_of(name) if x.ndim > 1 and "gate_inp" not in name else "F32"]
            stored = (
                gguf.quantize(x, kind) if gguf.GGML_QUANT_SIZES[kind][0] == 1 else random_blocks(random, kind, x.shape)
            )
            self.weights[name] = gguf.dequantize(stored, kind)
            if name.endswith(("attn_q", "attn_k")):
                # This format keeps the two elements of a rotary pair next to each other.
                stored = stored.reshape(-1, 2, self.head // 2, stored.shape[-1]).swapaxes(1, 2).reshape(stored.shape)
            writer.add_tensor(f"{name}.weight", stored, raw_dtype=kind)
        change(writer)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    def config(self):
        sizes = {"hidden_size": self.width, "num_hidden_layers": self.layers, "num_attention_heads": self.heads}
        family = "mixtral" if self.experts else "mistral" if self.window else "llama"
        return {
            "model_type": family,
            **sizes,
            "num_key_value_heads": self.kv_heads,
            "rms_norm_eps": EPSILON,
            "rope_theta": BASE,
            "sliding_window": self.window or None,
            "eos_token_id": self.stop_token,
        }

    def tensors(self, dtype=np.float32):
        """By the names of `transformers`. `weights` become what they hold."""
        tensors = {}
        for name, x in self.weights.items():
            stored = x.astype(dtype)
            self.weights[name] = stored.astype(np.float32)
            if not name.startswith("blk."):
                tensors[
                    {"token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head"}[name]
                ] = stored
                continue
            _, number, part = name.split(".")
            if part in LAYER_NAMES:
                tensors[f"model.layers.{number}.{LAYER_NAMES[part]}"] = stored
                continue
            short = {"ffn_gate_exps": "w1", "ffn_down_exps": "w2", "ffn_up_exps": "w3"}[part]
            tensors |= {
                f"model.layers.{number}.block_sparse_moe.experts.{e}.{short}": one for e, one in enumerate(stored)
            }
        return {f"{name}.weight": x for name, x in tensors.items()}

    def write_checkpoint(self, folder, dtype=np.float32, shards=1, **settings):
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config() | settings, indent=2))
        tensors = self.tensors(dtype)
        names = (
            [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
            if shards > 1
            else ["model.safetensors"]
        )
        homes = {name: names[place % shards] for place, name in enumerate(tensors)}
        for file in names:
            write_safetensors(folder / file, {name: x for name, x in tensors.items() if homes[name] == file})
        if shards > 1:
            (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
        return folder
