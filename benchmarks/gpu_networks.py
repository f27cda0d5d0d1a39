"""The networks of gpu_suite.py, at full size. Each is two cases: batch 1, and a batch that fills a large GPU."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import architectures
import own_networks
import timm
import torchvision
import transformers
from gpu_case import Case, Input, f16, indices, padding_mask
from torch import nn
from torch_modules import FirstOutput

# A third of each field, picked before any was timed. Among so few, a hash would leave whole fields out.
HELD_OUT = {"resnext50", "regnet_x_1_6gf", "shufflenet_v2", "inception_v3", "mixer_b16", "mobilevit_s", "r3d_18"}
HELD_OUT |= {"fcos", "segformer_b0", "unet_2d", "style_transfer", "conformer", "vocoder", "latent_decoder"}
HELD_OUT |= {"distilbert", "t5_small_encoder"}
Maker = Callable[[], Any]

# While it is captured, transformers makes up a mask where none is given, which bars PyTorch's fastest attention.
# It makes no mask for a kind of attention that it does not know.
transformers.AttentionInterface.register("sdpa_without_mask", transformers.AttentionInterface()["sdpa"])


@dataclass(frozen=True)
class Network:
    module: Maker
    # Without the batch.
    inputs: list[Input]
    full_batch: int
    exporter: str = "torchscript"


def image(side: int = 224) -> list[Input]:
    return [f16(3, side, side)]


def text(length: int) -> list[Input]:
    return [indices(30000, length), padding_mask(length)]


def of_torchvision(name: str, **settings: Any) -> Maker:
    return lambda: FirstOutput(torchvision.models.get_model(name, weights=None, **settings))


def segmenter(name: str) -> Maker:
    return of_torchvision(name, weights_backbone=None)


def detector(name: str) -> Maker:
    return lambda: own_networks.DenseDetector(torchvision.models.get_model(name, weights=None, weights_backbone=None))


def of_timm(name: str) -> Maker:
    return lambda: timm.create_model(name)


def of_transformers(class_name: str, *keywords: str, **settings: Any) -> Maker:
    # Looked up now, since that imports much, which the workers then inherit.
    model_class = getattr(transformers, class_name)
    settings["attn_implementation"] = "sdpa" if "attention_mask" in keywords else "sdpa_without_mask"
    return lambda: FirstOutput(model_class(model_class.config_class(**settings)), *keywords)


def of_text(class_name: str, **settings: Any) -> Maker:
    return of_transformers(class_name, "input_ids", "attention_mask", **settings)


def of_architectures(name: str) -> Maker:
    class_name, settings = architectures.TRANSFORMERS[name]
    has_mask = "attention_mask" in architectures.input_names(name)
    return of_text(class_name, **settings) if has_mask else of_transformers(class_name, **settings)


def whisper_encoder() -> Any:
    sizes = {"d_model": 768, "encoder_layers": 12, "encoder_attention_heads": 12, "encoder_ffn_dim": 3072}
    return FirstOutput(transformers.models.whisper.modeling_whisper.WhisperEncoder(transformers.WhisperConfig(**sizes)))


def recurrent(kind: Any, *sizes: int, **settings: Any) -> Maker:
    return lambda: FirstOutput(kind(*sizes, batch_first=True, **settings))


def unet(*settings: Any) -> Maker:
    return lambda: own_networks.SegmentingUnet(*settings)


BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072}
LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
MINI = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
AFFINE_INSTANCE_NORM = functools.partial(nn.InstanceNorm3d, affine=True)

NETWORKS = {
    # Classifiers.
    "resnet50": Network(of_torchvision("resnet50"), image(), 128),
    "mobilenet_v2": Network(of_torchvision("mobilenet_v2"), image(), 128),
    "efficientnet_b0": Network(of_torchvision("efficientnet_b0"), image(), 64),
    "vit_b16": Network(of_architectures("vit_b16"), image(), 32),
    "resnet18": Network(of_torchvision("resnet18"), image(), 128, "dynamo"),
    "resnext50": Network(of_torchvision("resnext50_32x4d"), image(), 64, "dynamo"),
    "regnet_y_800mf": Network(of_torchvision("regnet_y_800mf"), image(), 128),
    "regnet_x_1_6gf": Network(of_torchvision("regnet_x_1_6gf"), image(), 64),
    "mobilenet_v3_large": Network(of_torchvision("mobilenet_v3_large"), image(), 128, "dynamo"),
    "shufflenet_v2": Network(of_torchvision("shufflenet_v2_x1_0"), image(), 128),
    "squeezenet": Network(of_torchvision("squeezenet1_1"), image(), 128, "dynamo"),
    "densenet121": Network(of_torchvision("densenet121"), image(), 64),
    "inception_v3": Network(of_torchvision("inception_v3", aux_logits=False, init_weights=False), image(299), 64),
    "vgg16": Network(of_torchvision("vgg16"), image(), 32, "dynamo"),
    "convnext_tiny": Network(of_torchvision("convnext_tiny"), image(), 64, "dynamo"),
    "swin_t": Network(of_timm("swin_tiny_patch4_window7_224"), image(), 64),
    "mixer_b16": Network(of_timm("mixer_b16_224"), image(), 64, "dynamo"),
    "poolformer_s12": Network(of_timm("poolformer_s12"), image(), 64),
    "mobilevit_s": Network(of_timm("mobilevit_s"), image(256), 32),
    "resnest26": Network(of_timm("resnest26d"), image(), 64),
    "ghostnet": Network(of_timm("ghostnet_100"), image(), 128),
    "r3d_18": Network(of_torchvision("r3d_18"), [f16(3, 16, 112, 112)], 8, "dynamo"),
    # Detection.
    "one_stage_detector": Network(own_networks.OneStageDetector, image(640), 16),
    "retinanet": Network(detector("retinanet_resnet50_fpn"), image(640), 8),
    "fcos": Network(detector("fcos_resnet50_fpn"), image(512), 8),
    "ssdlite": Network(detector("ssdlite320_mobilenet_v3_large"), image(320), 64),
    # Segmentation, and other work from image to image.
    "deeplabv3_resnet50": Network(segmenter("deeplabv3_resnet50"), image(520), 8, "dynamo"),
    "lraspp": Network(segmenter("lraspp_mobilenet_v3_large"), image(520), 16),
    "segformer_b0": Network(of_transformers("SegformerForSemanticSegmentation", num_labels=150), image(512), 8),
    "unet_2d": Network(unet(2, 3, (64, 128, 256, 512, 1024), nn.BatchNorm2d), image(256), 16, "dynamo"),
    "unet_3d": Network(unet(3, 1, (32, 64, 128, 256), AFFINE_INSTANCE_NORM), [f16(1, 64, 64, 64)], 4),
    "super_resolution": Network(own_networks.super_resolution, image(128), 8, "dynamo"),
    "style_transfer": Network(own_networks.style_transfer, image(512), 4, "dynamo"),
    # Speech.
    "whisper_small_encoder": Network(whisper_encoder, [f16(80, 3000)], 8, "dynamo"),
    "wav2vec2": Network(of_transformers("Wav2Vec2Model"), [f16(160000)], 8),
    "conformer": Network(own_networks.Conformer, [f16(1000, 80)], 16),
    "vocoder": Network(own_networks.vocoder, [f16(80, 400)], 8, "dynamo"),
    "lstm": Network(recurrent(nn.LSTM, 256, 512, 2, bidirectional=True), [f16(200, 256)], 64),
    # Diffusion.
    "denoising_unet": Network(own_networks.DenoisingUnet, [f16(4, 64, 64), f16(77, 768)], 8),
    "latent_decoder": Network(own_networks.LatentDecoder, [f16(4, 32, 32)], 4, "dynamo"),
    "diffusion_transformer": Network(own_networks.DiffusionTransformer, [f16(4, 32, 32), f16(768)], 32),
    # Text. At f16, TorchScript's exporter mixes element types after an attention with a mask, which ONNX forbids.
    "bert_base": Network(of_architectures("bert_base"), text(128), 64, "dynamo"),
    "gpt2": Network(of_architectures("gpt2"), text(128)[:1], 16, "dynamo"),
    "bert_large": Network(of_transformers("BertModel", **LARGE), text(512)[:1], 16),
    "minilm": Network(of_text("BertModel", **MINI), text(256), 64, "dynamo"),
    "distilbert": Network(of_text("DistilBertModel"), text(384), 32, "dynamo"),
    "t5_small_encoder": Network(of_text("T5EncoderModel"), text(512), 16, "dynamo"),
    "llama_160m": Network(of_transformers("LlamaForCausalLM", use_cache=False, **BASE), text(256)[:1], 16, "dynamo"),
}


def cases() -> Iterator[Case]:
    for name, network in NETWORKS.items():
        part = "held-out" if name in HELD_OUT else "tuned"
        for batch in 1, network.full_batch:
            inputs = [replace(given, shape=(batch, *given.shape)) for given in network.inputs]
            yield Case(f"{name}_b{batch}", "network", part, network.module, inputs, network.exporter)
