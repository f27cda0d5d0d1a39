"""Small seeded models of the architectures that people export, each with inputs of two sizes."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import transformers

# onnxruntime-genai's builder takes any layer of this width for the last one.
VOCABULARY = 136
WIDTH = 64
# Each is set where a configuration has it.
SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "dim", "embedding_size", "emb_dim"], WIDTH),
    **dict.fromkeys(["word_embed_proj_dim", "pooler_hidden_size"], WIDTH),
    **dict.fromkeys(["intermediate_size", "hidden_dim", "d_ff", "ffn_dim", "encoder_ffn_dim", "decoder_ffn_dim"], 128),
    **dict.fromkeys(["moe_intermediate_size", "shared_expert_intermediate_size"], 64),
    **dict.fromkeys(["num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers", "decoder_layers"], 2),
    **dict.fromkeys(["num_attention_heads", "n_head", "n_heads", "num_heads"], 4),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads", "num_local_experts", "num_experts"], 4),
    **dict.fromkeys(["num_key_value_heads", "num_experts_per_tok", "num_decoder_layers", "eos_token_id"], 2),
    **dict.fromkeys(["max_position_embeddings", "n_positions", "original_max_position_embeddings"], 64),
    **dict.fromkeys(["head_dim", "d_kv", "query_pre_attn_scalar"], 16),
    **dict.fromkeys(["bos_token_id", "pad_token_id", "decoder_start_token_id"], 1),
    "vocab_size": VOCABULARY,
    "image_size": 32,
}


def tokens(*shape):
    return torch.randint(3, VOCABULARY, shape)


def text(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, -2:] = 0
    return {"input_ids": tokens(batch, length), "attention_mask": mask}


def prompt(batch, length):
    return {"input_ids": tokens(batch, length), "attention_mask": torch.ones(batch, length, dtype=torch.int64)}


def translation(batch, length):
    return text(batch, length) | {"decoder_input_ids": tokens(batch, length - 3)}


def fixed_image(batch, _):
    return {"pixel_values": torch.randn(batch, 3, 32, 32)}


def photo(batch, _):
    return {"pixel_values": torch.randn(batch, 3, 64, 64)}


def image(batch, length):
    return {"pixel_values": torch.randn(batch, 3, 32 * (length // 3), 32 * (length // 4 + 1))}


def sound(batch, length):
    return {"input_values": torch.randn(batch, 40 * length)}


def speech(batch, length):
    return {"input_features": torch.randn(batch, 80, 3000), "decoder_input_ids": tokens(batch, length)}


@dataclass
class Architecture:
    """`kind` is its model type in transformers. `inputs` takes a batch size and a length."""

    kind: str
    inputs: Callable
    settings: dict = field(default_factory=dict)

    @property
    def is_decoder(self):
        return self.inputs is prompt

    def configuration(self):
        usual = transformers.AutoConfig.for_model(self.kind).to_dict()
        small = {key: value for key, value in SMALL.items() if key in usual and not isinstance(usual[key], list)}
        return transformers.AutoConfig.for_model(self.kind, **small | self.settings)

    def build(self):
        torch.manual_seed(0)
        maker = transformers.AutoModelForCausalLM if self.is_decoder else transformers.AutoModel
        configuration = self.configuration()
        # The usual way to run experts has operators that no exporter takes.
        configuration._experts_implementation = "batched_mm"
        model = maker.from_config(configuration)
        with torch.no_grad():
            # The usual initial values make biases 0, and many layers nearly the identity.
            for weights in model.parameters():
                weights += 0.1 * torch.randn_like(weights)
            calibrate_batch_norms(model, self.inputs(8, 9))
        return model.eval()

    def samples(self):
        torch.manual_seed(1)
        return [self.inputs(2, 7), self.inputs(1, 12)]


def calibrate_batch_norms(model, inputs):
    norms = [layer for layer in model.eval().modules() if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        model(**inputs)


def group(inputs, kinds, **settings):
    return {kind: Architecture(kind, inputs, settings) for kind in kinds.split()}


STAGES = {"hidden_sizes": [16, 32], "depths": [1, 1]}
WINDOWED = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
HYBRID = {"layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 16, "linear_value_head_dim": 16}
HYBRID |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "head_dim": 64}
HYBRID |= {"rope_parameters": {"rope_type": "default", "mrope_section": [3, 3, 2], "mrope_interleaved": True}}
CONVOLUTIONS = {"conv_dim": [16, 16], "conv_stride": [5, 2], "conv_kernel": [10, 3], "num_conv_pos_embeddings": 16}
PYRAMID = {"num_encoder_blocks": 2, "patch_sizes": [7, 3], "strides": [4, 2], **STAGES}

ARCHITECTURES = {
    **group(text, "albert bert camembert convbert deberta deberta-v2 distilbert electra ernie layoutlm megatron-bert"),
    **group(text, "mpnet nystromformer rembert roberta roformer squeezebert xlm-roberta data2vec-text"),
    **group(text, "mobilebert", intra_bottleneck_size=32, true_hidden_size=32),
    **group(text, "modernbert", local_attention=4, cls_token_id=1, sep_token_id=2),
    **group(prompt, "bloom cohere falcon gemma gpt2 gpt_bigcode gpt_neox granite llama mistral mixtral mpt"),
    **group(prompt, "olmo olmo2 opt phi3 qwen2 qwen3 qwen3_moe smollm3 stablelm starcoder2"),
    **group(prompt, "nemotron phi", hidden_size=128, head_dim=32),
    **group(prompt, "gptj codegen", rotary_dim=8),
    **group(prompt, "gpt_neo", attention_types=[[["global", "local"], 1]], window_size=4),
    **group(prompt, "gemma2 gemma3_text gpt_oss", **WINDOWED),
    **group(prompt, "lfm2", layer_types=["conv", "full_attention"], block_multiple_of=32),
    **group(prompt, "qwen3_5_text", **HYBRID),
    **group(translation, "bart blenderbot m2m_100 marian mbart mt5 pegasus t5"),
    **group(fixed_image, "beit deit dinov2 vit clip_vision_model siglip_vision_model", patch_size=8),
    **group(fixed_image, "swin swinv2", embed_dim=16, depths=[2, 2], num_heads=[2, 4], window_size=4, patch_size=2),
    **group(image, "convnext convnextv2", num_stages=2, **STAGES),
    **group(image, "resnet", embedding_size=8, **STAGES),
    **group(image, "regnet", embedding_size=8, groups_width=8, **STAGES),
    **group(photo, "mobilenet_v1 mobilenet_v2", depth_multiplier=0.25, image_size=64),
    **group(image, "poolformer", padding=[2, 1], **PYRAMID),
    **group(image, "segformer", sr_ratios=[2, 1], num_attention_heads=[1, 2], mlp_ratios=[2, 2], **PYRAMID),
    **group(sound, "hubert wav2vec2 wavlm", **CONVOLUTIONS),
    **group(speech, "whisper", begin_suppress_tokens=None),
}
