"""The full-size models as PyTorch modules, with seeded weights.

make_skeletons.py exports them, and the torch engines of `isorun bench` run them.
"""

import importlib
from typing import Any

import torch

IMAGE_SHAPE = (3, 224, 224)
CALIBRATION_IMAGES = 4
RESIDUAL_GAIN = 0.2

# Of torchvision: the names there, and the options that keep it from downloading weights.
CONVOLUTIONAL: dict[str, tuple[str, dict[str, Any]]] = {
    "resnet50": ("resnet50", {}),
    "mobilenet_v2": ("mobilenet_v2", {}),
    "mobilenet_v3_small": ("mobilenet_v3_small", {}),
    "efficientnet_b0": ("efficientnet_b0", {}),
    "deeplabv3_mobilenet": ("deeplabv3_mobilenet_v3_large", {"weights_backbone": None}),
}

# Of transformers: the classes, and how the configurations differ from their defaults.
TRANSFORMERS: dict[str, tuple[str, dict[str, Any]]] = {
    "bert_base": ("BertModel", {}),
    "vit_b16": ("ViTForImageClassification", {"num_labels": 1000}),
    "gpt2": ("GPT2LMHeadModel", {"use_cache": False}),
    "llama_135m": (
        "LlamaForCausalLM",
        {
            "vocab_size": 49152,
            "num_hidden_layers": 30,
            "hidden_size": 576,
            "intermediate_size": 1536,
            "num_attention_heads": 9,
            "num_key_value_heads": 3,
            "use_cache": False,
        },
    ),
}


def input_names(name: str) -> list[str]:
    if name == "bert_base":
        return ["input_ids", "attention_mask"]
    return ["input_ids"] if name in ("gpt2", "llama_135m") else ["image"]


class MainOutput(torch.nn.Module):  # type: ignore[misc]
    """Takes a model's inputs by position, and gives its first output alone."""

    def __init__(self, model: Any, keywords: list[str]) -> None:
        super().__init__()
        self.model = model
        self.keywords = keywords

    def forward(self, first: Any, *others: Any) -> Any:
        outputs = self.model(first, **dict(zip(self.keywords[1:], others, strict=True)))
        return next(iter(outputs.values())) if isinstance(outputs, dict) else outputs


def damp_residual_branches(model: Any) -> None:
    """Untrained, each of EfficientNet's gated branches amplifies rounding, until f16 misses any useful tolerance."""
    for module in model.modules():
        if getattr(module, "use_res_connect", False):
            last_norm = module.block[-1][1]
            torch.nn.init.constant_(last_norm.weight, RESIDUAL_GAIN)


def convolutional(name: str) -> Any:
    library_name, options = CONVOLUTIONAL[name]
    model = importlib.import_module("torchvision").models.get_model(library_name, weights=None, **options)
    if name == "efficientnet_b0":
        damp_residual_branches(model)
    # With their initial statistics, batch norms let activations grow or vanish from layer to layer.
    torch.optim.swa_utils.update_bn([torch.randn(CALIBRATION_IMAGES, *IMAGE_SHAPE)], model)
    return model


def transformer(name: str) -> Any:
    class_name, settings = TRANSFORMERS[name]
    model_class = getattr(importlib.import_module("transformers"), class_name)
    options = {"add_pooling_layer": False} if name == "bert_base" else {}
    return model_class(model_class.config_class(**settings), **options)


def build(name: str) -> Any:
    torch.manual_seed(0)
    return MainOutput(convolutional(name) if name in CONVOLUTIONAL else transformer(name), input_names(name)).eval()
