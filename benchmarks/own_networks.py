"""Kinds of network that torchvision, timm and transformers lack, or hold in a form that cannot be exported."""

import itertools
from typing import Any

import torch
from torch import nn
from torch.nn import functional


def convolution(inputs: int, outputs: int, size: int = 1, stride: int = 1, activation: Any = nn.SiLU) -> Any:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), activation())


def doubled(x: Any) -> Any:
    return functional.interpolate(x, scale_factor=2.0)


class Shortcut(nn.Sequential):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return x + super().forward(x)


class PartialStage(nn.Module):  # type: ignore[misc]
    """Half of the channels pass through the blocks, and every step's result is joined."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.split, self.join = convolution(inputs, outputs), convolution((depth + 2) * half, outputs)
        self.blocks = nn.ModuleList(Shortcut(*(convolution(half, half, 3) for _ in range(2))) for _ in range(depth))

    def forward(self, x: Any) -> Any:
        kept, x = self.split(x).chunk(2, dim=1)
        steps = itertools.accumulate(self.blocks, lambda x, block: block(x), initial=x)
        return self.join(torch.cat([kept, *steps], dim=1))


class OneStageDetector(nn.Module):  # type: ignore[misc]
    """Of YOLO's kind: a backbone, pooling at several scales, a path down and up the scales, and a head for each."""

    def __init__(self, width: int = 32, outputs: int = 84) -> None:
        super().__init__()
        widths = [width << level for level in range(5)]
        self.stem = convolution(3, width, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(convolution(wide // 2, wide, 3, 2), PartialStage(wide, wide, depth))
            for wide, depth in zip(widths[1:], (1, 2, 2, 1), strict=True)
        )
        fine, middle, coarse = widths[2:]
        self.narrow, self.widen = convolution(coarse, middle), convolution(4 * middle, coarse)
        self.finer = nn.ModuleList(PartialStage(3 * wide, wide) for wide in (middle, fine))
        self.strided = nn.ModuleList(convolution(wide, wide, 3, 2) for wide in (fine, middle))
        self.coarser = nn.ModuleList(PartialStage(3 * wide, 2 * wide) for wide in (fine, middle))
        self.heads = nn.ModuleList(
            nn.Sequential(convolution(wide, fine, 3), convolution(fine, fine, 3), nn.Conv2d(fine, outputs, 1))
            for wide in widths[2:]
        )

    def forward(self, image: Any) -> Any:
        levels = list(itertools.accumulate(self.stages, lambda x, stage: stage(x), initial=self.stem(image)))[2:]
        pools = [self.narrow(levels[2])]
        while len(pools) < 4:
            pools.append(functional.max_pool2d(pools[-1], 5, stride=1, padding=2))
        levels[2] = self.widen(torch.cat(pools, dim=1))
        for level, stage in zip((1, 0), self.finer, strict=True):
            levels[level] = stage(torch.cat([doubled(levels[level + 1]), levels[level]], dim=1))
        for level, strided, stage in zip((1, 2), self.strided, self.coarser, strict=True):
            levels[level] = stage(torch.cat([strided(levels[level - 1]), levels[level]], dim=1))
        return torch.cat([head(x).flatten(2) for head, x in zip(self.heads, levels, strict=True)], dim=2)


class DenseDetector(nn.Module):  # type: ignore[misc]
    """One of torchvision's detectors, up to the scores and boxes of all its anchors."""

    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.backbone, self.head = detector.backbone, detector.head

    def forward(self, image: Any) -> Any:
        return tuple(self.head(list(self.backbone(image).values())).values())


class SegmentingUnet(nn.Module):  # type: ignore[misc]
    """With pooling on the way down, and transposed convolutions on the way up."""

    def __init__(self, rank: int, channels: int, widths: tuple[int, ...], norm: Any) -> None:
        super().__init__()
        layer, transposed = (nn.Conv2d, nn.ConvTranspose2d) if rank == 2 else (nn.Conv3d, nn.ConvTranspose3d)

        def block(inputs: int, outputs: int) -> Any:
            steps = ((layer(wide, outputs, 3, padding=1), norm(outputs), nn.LeakyReLU()) for wide in (inputs, outputs))
            return nn.Sequential(*itertools.chain(*steps))

        rising = list(itertools.pairwise(reversed(widths)))
        self.pool = nn.MaxPool2d(2) if rank == 2 else nn.MaxPool3d(2)
        self.down = nn.ModuleList(itertools.starmap(block, itertools.pairwise((channels, *widths))))
        self.enlarge = nn.ModuleList(transposed(wide, narrow, 2, 2) for wide, narrow in rising)
        self.up = nn.ModuleList(block(2 * narrow, narrow) for _, narrow in rising)
        self.classes = layer(widths[0], 3, 1)

    def forward(self, x: Any) -> Any:
        skips: list[Any] = []
        for block in self.down:
            skips.append(block(self.pool(skips[-1]) if skips else x))
        x = skips.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([enlarge(x), skips.pop()], dim=1))
        return self.classes(x)


class Attention(nn.Module):  # type: ignore[misc]
    """With its norm and its shortcut. Keys and values come from a context, if it has a width."""

    def __init__(self, width: int, heads: int, context: int = 0) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.key, self.value = (nn.Linear(context or width, width, bias=False) for _ in range(2))

    def forward(self, tokens: Any, context: Any = None) -> Any:
        normal = self.norm(tokens)
        context = normal if context is None else context
        parts = self.query(normal), self.key(context), self.value(context)
        split = (part.reshape(part.shape[0], part.shape[1], self.heads, -1).transpose(1, 2) for part in parts)
        return tokens + self.out(functional.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2))


def as_tokens(image: Any) -> Any:
    return image.flatten(2).transpose(1, 2)


def as_image(tokens: Any, like: Any) -> Any:
    return tokens.transpose(1, 2).reshape(like.shape)


class NormedBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(32, wide), nn.SiLU(), nn.Conv2d(wide, outputs, 3, padding=1))
            for wide in (inputs, outputs)
        )
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Any) -> Any:
        return self.shortcut(x) + self.second(self.first(x))


class DenoisingLevel(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int, context: int) -> None:
        super().__init__()
        self.block, self.norm = NormedBlock(inputs, width), nn.LayerNorm(width)
        self.attend, self.consult = Attention(width, width // 64), Attention(width, width // 64, context)
        self.widen, self.narrow = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)

    def forward(self, x: Any, text: Any) -> Any:
        x = self.block(x)
        tokens = self.consult(self.attend(as_tokens(x)), text)
        values, gates = self.widen(self.norm(tokens)).chunk(2, dim=-1)
        return as_image(tokens + self.narrow(values * functional.gelu(gates)), x)


class DenoisingUnet(nn.Module):  # type: ignore[misc]
    """Of latent diffusion, with one block at each level."""

    def __init__(self, widths: tuple[int, ...] = (320, 640, 1280), context: int = 768) -> None:
        super().__init__()
        self.first, self.last = nn.Conv2d(4, widths[0], 3, padding=1), nn.Conv2d(widths[0], 4, 3, padding=1)
        self.down = nn.ModuleList(DenoisingLevel(a, b, context) for a, b in itertools.pairwise((widths[0], *widths)))
        self.up = nn.ModuleList(DenoisingLevel(a + b, b, context) for a, b in itertools.pairwise(reversed(widths)))

    def forward(self, latents: Any, text: Any) -> Any:
        skips: list[Any] = []
        for level in self.down:
            skips.append(level(functional.avg_pool2d(skips[-1], 2) if skips else self.first(latents), text))
        x = skips.pop()
        for level in self.up:
            x = level(torch.cat([doubled(x), skips.pop()], dim=1), text)
        return self.last(x)


class LatentDecoder(nn.Module):  # type: ignore[misc]
    """The autoencoder's half that makes an image of latents, at eight times their size."""

    def __init__(self, widths: tuple[int, ...] = (512, 512, 256, 128)) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(4, widths[0], 3, padding=1), NormedBlock(widths[0], widths[0]))
        self.attend = Attention(widths[0], 1)
        self.rest = nn.Sequential(NormedBlock(widths[0], widths[0]))
        for a, b in itertools.pairwise(widths):
            self.rest.extend([nn.Upsample(scale_factor=2.0), nn.Conv2d(a, a, 3, padding=1)])
            self.rest.extend([NormedBlock(a, b), NormedBlock(b, b)])
        self.rest.extend([nn.GroupNorm(32, widths[-1]), nn.SiLU(), nn.Conv2d(widths[-1], 3, 3, padding=1)])

    def forward(self, latents: Any) -> Any:
        x = self.first(latents)
        return self.rest(as_image(self.attend(as_tokens(x)), x))


class ModulatedBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width, elementwise_affine=False)
        self.modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 6 * width))
        self.project, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))

    def attend(self, x: Any) -> Any:
        parts = self.project(x).reshape(x.shape[0], x.shape[1], 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind()
        return self.out(functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2))

    def forward(self, x: Any, condition: Any) -> Any:
        terms = self.modulation(condition)[:, None].chunk(6, dim=-1)
        for branch, (shift, scale, gate) in (self.attend, terms[:3]), (self.mlp, terms[3:]):
            x = x + gate * branch(self.norm(x) * (1 + scale) + shift)
        return x


class DiffusionTransformer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int = 768, heads: int = 12, depth: int = 12) -> None:
        super().__init__()
        self.patches = nn.Conv2d(4, width, 2, 2)
        self.blocks = nn.ModuleList(ModulatedBlock(width, heads) for _ in range(depth))
        self.last = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 32))

    def forward(self, latents: Any, condition: Any) -> Any:
        x = as_tokens(self.patches(latents))
        for block in self.blocks:
            x = block(x, condition)
        return self.last(x)


def super_resolution(width: int = 64, depth: int = 16) -> Any:
    def layer(inputs: int, outputs: int) -> Any:
        return nn.Conv2d(inputs, outputs, 3, padding=1)

    blocks = (Shortcut(layer(width, width), nn.ReLU(), layer(width, width)) for _ in range(depth))
    enlarging = (nn.Sequential(layer(width, 4 * width), nn.PixelShuffle(2)) for _ in range(2))
    return nn.Sequential(layer(3, width), Shortcut(*blocks, layer(width, width)), *enlarging, layer(width, 3))


def style_transfer() -> Any:
    def normed(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> Any:
        layers = nn.ReflectionPad2d(size // 2), nn.Conv2d(inputs, outputs, size, stride)
        return nn.Sequential(*layers, nn.InstanceNorm2d(outputs, affine=True))

    model = nn.Sequential(normed(3, 32, 9), nn.ReLU(), normed(32, 64, 3, 2), nn.ReLU(), normed(64, 128, 3, 2))
    model.extend(Shortcut(normed(128, 128), nn.ReLU(), normed(128, 128)) for _ in range(5))
    for wide in 128, 64:
        model.extend([nn.Upsample(scale_factor=2.0), normed(wide, wide // 2), nn.ReLU()])
    return model.extend([nn.ReflectionPad2d(4), nn.Conv2d(32, 3, 9)])


class MeanOfBranches(nn.ModuleList):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        first, *others = (branch(x) for branch in self)
        return sum(others, first) / len(self)


def vocoder(width: int = 512) -> Any:
    """Of HiFi-GAN's kind: 256 samples for each frame of a spectrogram."""

    def dilated(wide: int, size: int, dilation: int) -> Any:
        layers = (nn.Conv1d(wide, wide, size, 1, step * (size // 2), step) for step in (dilation, 1))
        return Shortcut(*itertools.chain(*((nn.LeakyReLU(0.1), layer) for layer in layers)))

    model = nn.Sequential(nn.Conv1d(80, width, 7, padding=3))
    for stride in 8, 8, 2, 2:
        width //= 2
        model.extend([nn.LeakyReLU(0.1), nn.ConvTranspose1d(2 * width, width, 2 * stride, stride, stride // 2)])
        branches = (nn.Sequential(*(dilated(width, size, step) for step in (1, 3, 5))) for size in (3, 7, 11))
        model.append(MeanOfBranches(branches))
    return model.extend([nn.LeakyReLU(), nn.Conv1d(width, 1, 7, padding=3), nn.Tanh()])


class ConformerBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.before, self.after = (
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, width))
            for _ in range(2)
        )
        self.attend, self.norm, self.last = Attention(width, heads), nn.LayerNorm(width), nn.LayerNorm(width)
        self.convolve = nn.Sequential(nn.Conv1d(width, 2 * width, 1), nn.GLU(dim=1))
        self.convolve.extend([nn.Conv1d(width, width, 31, padding=15, groups=width), nn.BatchNorm1d(width)])
        self.convolve.extend([nn.SiLU(), nn.Conv1d(width, width, 1)])

    def forward(self, x: Any) -> Any:
        x = self.attend(x + self.before(x) / 2)
        x = x + self.convolve(self.norm(x).transpose(1, 2)).transpose(1, 2)
        return self.last(x + self.after(x) / 2)


class Conformer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int = 256, heads: int = 4, depth: int = 16) -> None:
        super().__init__()
        self.shorten = nn.Sequential(nn.Conv2d(1, width, 3, 2, 1), nn.ReLU(), nn.Conv2d(width, width, 3, 2, 1))
        blocks = (ConformerBlock(width, heads) for _ in range(depth))
        self.rest = nn.Sequential(nn.Linear(20 * width, width), *blocks, nn.Linear(width, 1025), nn.LogSoftmax(-1))

    def forward(self, frames: Any) -> Any:
        return self.rest(self.shorten(frames[:, None]).relu().transpose(1, 2).flatten(2))
