"""Architectures of torchvision, timm and transformers with seeded weights, each with inputs of two sizes.

As a script, it compares some of them with eager PyTorch: `networks.py [-d DEVICE] [--route ROUTE] [NAME]...`
"""

import argparse
import functools
import sys
import time
import traceback
from dataclasses import dataclass

import torch
from torch.utils import _pytree as pytree

import isorun

DYNAMIC = torch.export.Dim.DYNAMIC
ROUTES = ("export", "compile")
# Of the largest magnitude in an output.
TOLERANCE = 1e-4


@dataclass
class Case:
    module: torch.nn.Module
    # Keyword arguments or one tensor, at each size.
    inputs: list

    def arguments(self, size, device="cpu"):
        given = pytree.tree_map_only(torch.Tensor, lambda x: x.to(device), self.inputs[size])
        return ((), given) if isinstance(given, dict) else ((given,), {})

    def dynamic_axes(self):
        """For each tensor among the inputs, the dimensions in which the two sizes differ."""
        pairs = zip(*(pytree.tree_leaves(inputs) for inputs in self.inputs), strict=True)
        return [
            [d for d in range(x.ndim) if x.shape[d] != y.shape[d]] if torch.is_tensor(x) else None for x, y in pairs
        ]


def images(side, other=None):
    return [torch.randn(2, 3, side, side), torch.randn(3, 3, *(other or (side, side)))]


def torchvision_case(name, side=64, other=None, **settings):
    import torchvision

    return Case(torchvision.models.get_model(name, **settings), images(side, other))


def torchvision_class(path, side, **settings):
    import torchvision

    return Case(functools.reduce(getattr, path.split("."), torchvision.models)(**settings), images(side))


def timm_case(name, side=64, other=None, **settings):
    import timm

    return Case(timm.create_model(name, num_classes=0, **settings), images(side, other))


def convmixer():
    import timm

    return Case(timm.models.ConvMixer(dim=64, depth=4, num_classes=0), images(56))


SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128}
TEXT = {**SMALL, "vocab_size": 200, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 16, "use_cache": False}
SEQ2SEQ = {"vocab_size": 200, "d_model": 64, "encoder_layers": 2, "decoder_layers": 2, "use_cache": False}
SEQ2SEQ |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "encoder_ffn_dim": 128, "decoder_ffn_dim": 128}
SEQ2SEQ |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}


def tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, -3:] = 0
    return {"input_ids": torch.randint(3, 200, (batch, length)), "attention_mask": mask}


def texts():
    return [tokens(2, 12), tokens(3, 19)]


def translations():
    return [given | {"decoder_input_ids": torch.randint(3, 200, (2 + k, 5 + 2 * k))} for k, given in enumerate(texts())]


def pixels():
    return [{"pixel_values": x} for x in images(64)]


def speech():
    return [{"input_values": torch.randn(2, 2000)}, {"input_values": torch.randn(3, 3000)}]


def spectrograms():
    return [
        {"input_features": torch.randn(batch, 80, 100), "decoder_input_ids": torch.randint(3, 200, (batch, length))}
        for batch, length in ((2, 5), (3, 8))
    ]


def transformers_case(kind, inputs, settings, head="AutoModel"):
    import transformers

    return Case(getattr(transformers, head).from_config(transformers.AutoConfig.for_model(kind, **settings)), inputs())


def decoder(kind, **settings):
    return functools.partial(transformers_case, kind, texts, DECODER | settings, "AutoModelForCausalLM")


def older_decoder(kind, **settings):
    settings = {key: value for key, value in TEXT.items() if key != "intermediate_size"} | settings
    return functools.partial(transformers_case, kind, texts, settings | {"use_cache": False}, "AutoModelForCausalLM")


def hub(kind, inputs, settings):
    return functools.partial(transformers_case, kind, inputs, settings)


def vision(name, *sizes, **settings):
    return functools.partial(torchvision_case, name, *sizes, **settings)


def image_model(name, *sizes, **settings):
    return functools.partial(timm_case, name, *sizes, **settings)


VISION = {**SMALL, "image_size": 64, "patch_size": 16}
SEGMENTER = {"weights_backbone": None, "num_classes": 5}
ARCHITECTURES = {
    "torchvision/alexnet": vision("alexnet", 96, num_classes=10),
    "torchvision/convnext": vision("convnext_tiny"),
    "torchvision/deeplabv3": vision("deeplabv3_mobilenet_v3_large", **SEGMENTER),
    "torchvision/densenet": functools.partial(torchvision_class, "DenseNet", 64, block_config=(2, 2, 2, 2)),
    "torchvision/efficientnet": vision("efficientnet_b0"),
    "torchvision/googlenet": vision("googlenet", aux_logits=False, init_weights=False),
    "torchvision/inception_v3": vision("inception_v3", 96, aux_logits=False, init_weights=False),
    "torchvision/lraspp": vision("lraspp_mobilenet_v3_large", **SEGMENTER),
    "torchvision/mnasnet": vision("mnasnet0_5"),
    "torchvision/mobilenet_v2": vision("mobilenet_v2"),
    "torchvision/mobilenet_v3": vision("mobilenet_v3_small"),
    "torchvision/regnet": vision("regnet_y_400mf"),
    "torchvision/resnet": vision("resnet18", 96, (128, 112)),
    "torchvision/resnext": vision("resnext50_32x4d"),
    "torchvision/shufflenet": vision("shufflenet_v2_x0_5"),
    "torchvision/squeezenet": vision("squeezenet1_1"),
    "torchvision/swin": functools.partial(
        torchvision_class,
        "SwinTransformer",
        64,
        patch_size=[4, 4],
        embed_dim=32,
        depths=[2, 2],
        num_heads=[2, 4],
        window_size=[7, 7],
    ),
    "torchvision/vit": functools.partial(
        torchvision_class,
        "VisionTransformer",
        64,
        image_size=64,
        patch_size=16,
        num_layers=2,
        num_heads=4,
        hidden_dim=64,
        mlp_dim=128,
    ),
    "timm/beit": image_model("beit_base_patch16_224", img_size=64, depth=2, embed_dim=96),
    "timm/cait": image_model("cait_xxs24_224", img_size=64, depth=2),
    "timm/convmixer": convmixer,
    "timm/convnext_v2": image_model("convnextv2_atto", depths=(1, 1, 1, 1)),
    "timm/cspnet": image_model("cs3darknet_focus_s"),
    "timm/deit": image_model("deit_tiny_distilled_patch16_224", img_size=64, depth=2),
    "timm/dla": image_model("dla46_c"),
    "timm/edgenext": image_model("edgenext_xx_small", depths=(1, 2, 2, 2)),
    "timm/eva": image_model("eva02_tiny_patch14_224", 56, img_size=56, depth=2),
    "timm/ghostnet": image_model("ghostnet_050"),
    "timm/gmlp": image_model("gmlp_ti16_224", img_size=64),
    "timm/mixer": image_model("mixer_s16_224", img_size=64),
    "timm/mobilenet_v4": image_model("mobilenetv4_conv_small"),
    "timm/nfnet": image_model("test_nfnet"),
    "timm/pit": image_model("pit_ti_224", img_size=64, depth=[1, 1, 1]),
    "timm/poolformer": image_model("poolformer_s12"),
    "timm/pvt_v2": image_model("pvt_v2_b0", depths=(1, 1, 1, 1)),
    "timm/repvgg": image_model("repvgg_a0"),
    "timm/resnest": image_model("resnest14d"),
    "timm/resnet_v2": image_model("resnetv2_50x1_bit"),
    "timm/xcit": image_model("xcit_nano_12_p16_224", depth=2),
    "transformers/albert": hub("albert", texts, TEXT | {"embedding_size": 32}),
    "transformers/bart": hub("bart", translations, SEQ2SEQ),
    "transformers/bert": hub("bert", texts, TEXT),
    "transformers/bloom": older_decoder("bloom"),
    "transformers/clip": hub("clip_vision_model", pixels, VISION),
    "transformers/deberta_v2": hub(
        "deberta-v2", texts, TEXT | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}
    ),
    "transformers/dinov2": hub("dinov2", pixels, VISION | {"image_size": 96}),
    "transformers/distilbert": hub(
        "distilbert", texts, {"vocab_size": 200, "dim": 64, "n_layers": 2, "n_heads": 4, "hidden_dim": 128}
    ),
    "transformers/electra": hub("electra", texts, TEXT | {"embedding_size": 32}),
    "transformers/falcon": older_decoder("falcon"),
    "transformers/fnet": hub("fnet", lambda: [{"input_ids": given["input_ids"]} for given in texts()], TEXT),
    "transformers/gemma2": decoder("gemma2", sliding_window=8),
    "transformers/gpt2": older_decoder("gpt2"),
    "transformers/gpt_neox": older_decoder("gpt_neox", intermediate_size=128),
    "transformers/gptj": older_decoder("gptj", rotary_dim=8),
    "transformers/llama": decoder("llama"),
    "transformers/mistral": decoder("mistral", sliding_window=8),
    "transformers/mixtral": decoder("mixtral", num_local_experts=4, experts_implementation="batched_mm"),
    "transformers/modernbert": hub(
        "modernbert", texts, TEXT | {"cls_token_id": 1, "sep_token_id": 2, "local_attention": 8}
    ),
    "transformers/mpnet": hub("mpnet", texts, TEXT),
    "transformers/opt": older_decoder("opt", ffn_dim=128, word_embed_proj_dim=64),
    "transformers/phi3": decoder("phi3"),
    "transformers/qwen3": decoder("qwen3"),
    "transformers/roberta": hub("roberta", texts, TEXT),
    "transformers/segformer": hub("segformer", pixels, {"depths": [1, 1, 1, 1]}),
    "transformers/siglip": hub("siglip_vision_model", pixels, VISION),
    "transformers/t5": hub(
        "t5",
        translations,
        {
            "vocab_size": 200,
            "d_model": 64,
            "d_kv": 16,
            "d_ff": 128,
            "num_layers": 2,
            "num_heads": 4,
            "use_cache": False,
        },
    ),
    "transformers/wav2vec2": hub("wav2vec2", speech, SMALL | {"conv_dim": [32] * 7, "num_conv_pos_embeddings": 16}),
    "transformers/whisper": hub("whisper", spectrograms, SEQ2SEQ | {"max_source_positions": 50}),
}


def make_case(name):
    """Fresh weights are so tame that they would hide faults: biases of zero, and layers that are scaled to nothing."""
    torch.manual_seed(0)
    case = ARCHITECTURES[name]()
    with torch.no_grad():
        for parameter in case.module.parameters():
            if parameter.std(correction=0) == 0:
                parameter.add_(torch.randn_like(parameter) * 0.1)
        norms = [module for module in case.module.modules() if isinstance(module, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1
            # Around zero, each ReLU amplifies rounding errors, until eager PyTorch itself is 1e-4 from its f64 result.
            norm.bias.add_(1)
        if norms:
            args, kwargs = pytree.tree_map(lambda x: torch.randn(16, *x.shape[1:]), case.arguments(0))
            case.module.train()(*args, **kwargs)
    case.module.eval()
    return case


def exported(case, device):
    args, kwargs = case.arguments(0)
    shapes = [axes and dict.fromkeys(axes, DYNAMIC) for axes in case.dynamic_axes()]
    shapes = dict(zip(kwargs, shapes, strict=True)) if kwargs else tuple(shapes)
    session = isorun.InferenceSession(
        isorun.from_torch(case.module, args, kwargs, dynamic_shapes=shapes), device=device
    )

    def run(size):
        args, kwargs = case.arguments(size)
        feed = kwargs or {session.get_inputs()[0].name: args[0]}
        return [torch.from_numpy(output) for output in session.run(None, feed)]

    return run


def compiled(case, device):
    """It must be one graph, which serves both sizes."""
    torch.compiler.reset()
    home = "cuda" if device == "cuda" else "cpu"
    module = torch.compile(case.module.to(home), backend="isorun", fullgraph=True, options={"device": device})

    def run(size):
        args, kwargs = case.arguments(size, home)
        for tensor, axes in zip(pytree.tree_leaves((args, kwargs)), case.dynamic_axes(), strict=True):
            torch._dynamo.maybe_mark_dynamic(tensor, axes)
        with torch.compiler.set_stance("fail_on_recompile" if size else "default"):
            return [output.cpu() for output in tensors_of(module(*args, **kwargs))]

    return run


def tensors_of(outputs):
    return [leaf for leaf in pytree.tree_leaves(outputs) if torch.is_tensor(leaf)]


@torch.no_grad()
def worst_error(case, route, device="cpu"):
    """Against eager PyTorch on the CPU, as a share of the largest magnitude in each output."""
    module = case.module.cpu()
    expected = [tensors_of(module(*args, **kwargs)) for args, kwargs in map(case.arguments, (0, 1))]
    run = {"export": exported, "compile": compiled}[route](case, device)
    errors = []
    for size, outputs in enumerate(expected):
        for got, want in zip(run(size), outputs, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            errors.append((got - want).abs().max() / want.abs().max())
    return torch.stack(errors).max().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=ARCHITECTURES)
    parser.add_argument("-d", "--device", default="cpu", help="a list with commas")
    parser.add_argument("--route", choices=ROUTES)
    options = parser.parse_args()
    failures = 0
    for name in options.names:
        for device in options.device.split(","):
            for route in [options.route] if options.route else ROUTES:
                start = time.perf_counter()
                try:
                    error = worst_error(make_case(name), route, device)
                    verdict = f"{'pass' if error <= TOLERANCE else 'FAIL'} {error:.1e}"
                except Exception as failure:
                    verdict = "FAIL " + "".join(traceback.format_exception(failure, limit=-2, chain=False))[:1500]
                failures += verdict.startswith("FAIL")
                print(f"{name} {device} {route} {time.perf_counter() - start:.0f}s: {verdict}", flush=True)
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
