"""The single operators of gpu_suite.py: small, large and awkward, with fixed and open sizes."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
import torchvision
from gpu_case import Case, Input, f16, f32, indices
from held_out import part_of
from torch import nn
from torch.nn import functional
from torch_modules import Call, ChannelsLast, FirstOutput

make = functools.partial


def layer(name: str, module: Callable[[], Any], *inputs: Input) -> Case:
    return Case(name, "operator", part_of(name), module, inputs)


def call(name: str, work: Callable[..., Any], *inputs: Input) -> Case:
    return layer(name, lambda: Call(work), *inputs)


def nhwc(name: str, module: Callable[[], Any], given: Input) -> Case:
    """The input and the output have their channels last."""
    return layer(f"{name}_nhwc", lambda: ChannelsLast(module()), given)


def both_layouts(name: str, module: Callable[[], Any], given: Input) -> Iterator[Case]:
    batch, channels, *sides = given.shape
    yield layer(name, module, given)
    yield nhwc(name, module, replace(given, shape=(batch, *sides, channels)))


def waiting(case: Case) -> Case:
    return replace(case, waits=True)


def open_image(*shape: int) -> Input:
    return f16(*shape).opened(batch=0, height=2, width=3)


def convolutions() -> Iterator[Case]:
    def conv(inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1, groups: int = 1) -> Any:
        return make(nn.Conv2d, inputs, outputs, size, stride, dilation * (size // 2), dilation, groups)

    yield from both_layouts("conv3x3_256", conv(256, 256, 3), f16(4, 256, 128, 128))
    yield from both_layouts("conv1x1_wide", conv(256, 1024, 1), f16(64, 256, 14, 14))
    yield from both_layouts("conv_groups_of_8", conv(256, 256, 3, groups=32), f16(32, 256, 56, 56))
    yield from both_layouts("depthwise7x7", conv(192, 192, 7, groups=192), f16(32, 192, 56, 56))
    yield from both_layouts("depthwise3x3_stride2", conv(96, 96, 3, 2, groups=96), f16(32, 96, 112, 112))
    yield layer("conv3x3_small", conv(512, 512, 3), f16(1, 512, 7, 7))
    yield layer("conv3x3_odd", conv(37, 91, 3), f16(3, 37, 75, 101))
    yield layer("conv3x3_f32", conv(64, 64, 3), f32(8, 64, 56, 56))
    yield layer("conv3x3_open", conv(128, 128, 3), open_image(8, 128, 60, 80))
    yield layer("conv3x3_to_rgb", conv(128, 3, 3), f16(1, 128, 512, 512))
    yield layer("conv3x3_dilated", conv(512, 256, 3, dilation=12), f16(4, 512, 65, 65))
    yield layer("conv7x7_stem", conv(3, 64, 7, 2), f16(64, 3, 224, 224))
    yield layer("conv_patches", make(nn.Conv2d, 3, 1024, 14, 14), f16(16, 3, 336, 336))
    yield layer("conv1x7", make(nn.Conv2d, 160, 160, (1, 7), padding=(0, 3)), f16(64, 160, 17, 17))
    yield layer("conv_groups_of_4", conv(128, 128, 3, groups=32), f16(16, 128, 56, 56))
    yield layer("conv_groups_of_24", conv(408, 408, 3, groups=17), f16(32, 408, 14, 14))
    yield layer("conv_two_groups", conv(96, 256, 5, groups=2), f16(32, 96, 27, 27))
    yield layer("depthwise5x5_small", conv(672, 672, 5, groups=672), f16(1, 672, 14, 14))
    yield layer("depthwise31x31", conv(128, 128, 31, groups=128), f16(4, 128, 56, 56))
    yield layer("depthwise3x3_open", conv(144, 144, 3, groups=144), open_image(16, 144, 56, 56))
    yield layer("conv1d_dilated", make(nn.Conv1d, 128, 128, 11, 1, 25, 5), f16(1, 128, 65536))
    yield layer("conv1d_of_samples", make(nn.Conv1d, 1, 512, 10, 5), f16(4, 1, 160000))
    yield layer("conv1d_grouped", make(nn.Conv1d, 768, 768, 128, padding=64, groups=16), f16(2, 768, 499))
    yield layer("conv1d_open", make(nn.Conv1d, 80, 512, 3, padding=1), f16(4, 80, 3000).opened(batch=0, frames=2))
    yield layer("depthwise1d", make(nn.Conv1d, 512, 512, 31, padding=15, groups=512), f16(16, 512, 750))
    yield layer("conv3d", make(nn.Conv3d, 64, 64, 3, 1, 1), f16(1, 64, 48, 48, 48))
    yield layer("conv3d_stem", make(nn.Conv3d, 3, 64, (3, 7, 7), (1, 2, 2), (1, 3, 3)), f16(4, 3, 16, 112, 112))
    yield layer("conv3d_strided", make(nn.Conv3d, 128, 256, 3, 2, 1), f16(2, 128, 16, 28, 28))
    yield layer("depthwise3d", make(nn.Conv3d, 96, 96, 3, 1, 1, groups=96), f16(2, 96, 16, 56, 56))


def transposed_convolutions() -> Iterator[Case]:
    yield from both_layouts("deconv4x4", make(nn.ConvTranspose2d, 256, 128, 4, 2, 1), f16(8, 256, 64, 64))
    yield layer("deconv2x2", make(nn.ConvTranspose2d, 512, 256, 2, 2), f16(4, 512, 32, 32))
    yield layer("deconv3x3_odd", make(nn.ConvTranspose2d, 100, 50, 3, 2, 1, 1), f16(2, 100, 45, 61))
    yield layer("deconv_to_rgb", make(nn.ConvTranspose2d, 64, 3, 4, 2, 1), f16(64, 64, 32, 32))
    yield layer("deconv_depthwise", make(nn.ConvTranspose2d, 64, 64, 4, 2, 1, groups=64), f16(4, 64, 128, 128))
    yield layer("deconv_open", make(nn.ConvTranspose2d, 128, 64, 4, 2, 1), open_image(4, 128, 48, 64))
    yield layer("deconv1d_stride8", make(nn.ConvTranspose1d, 256, 128, 16, 8, 4), f16(1, 256, 8192))
    yield layer("deconv1d_stride5", make(nn.ConvTranspose1d, 512, 256, 10, 5), f16(4, 512, 600))
    yield layer("deconv3d", make(nn.ConvTranspose3d, 128, 64, 2, 2), f16(1, 128, 32, 32, 32))


def products() -> Iterator[Case]:
    yield call("matmul_of_inputs", torch.matmul, f16(4096, 4096), f16(4096, 4096))
    yield call("matmul_f32", torch.matmul, f32(2048, 2048), f32(2048, 2048))
    yield call("matmul_deep", torch.matmul, f16(64, 65536), f16(65536, 64))
    yield call("matmul_shallow", torch.matmul, f16(8192, 16), f16(16, 4096))
    yield call("batched_matmul", torch.matmul, f16(64, 1024, 1024), f16(64, 1024, 1024))
    yield call("batched_matmul_tiny", torch.matmul, f16(8192, 27, 16), f16(8192, 16, 27))
    yield call("einsum_of_masks", make(torch.einsum, "bqc,bchw->bqhw"), f16(2, 100, 256), f16(2, 256, 128, 128))
    yield layer("linear_large", make(nn.Linear, 8192, 8192, bias=False), f16(8192, 8192))
    yield layer("linear_odd", make(nn.Linear, 1001, 3003), f16(4099, 1001))
    yield layer("linear_small", make(nn.Linear, 256, 256), f16(32, 256))
    yield layer("linear_one_row", make(nn.Linear, 4096, 14336, bias=False), f16(1, 4096))
    yield layer("linear_16_rows", make(nn.Linear, 4096, 4096), f16(16, 4096))
    yield layer("linear_few_outputs", make(nn.Linear, 768, 2), f16(16384, 768))
    yield layer("linear_open", make(nn.Linear, 1024, 4096), f16(4, 333, 1024).opened(batch=0, length=1))


def attention() -> Iterator[Case]:
    attend = functional.scaled_dot_product_attention
    yield call("attention_d128", attend, *[f16(1, 32, 4096, 128)] * 3)
    yield call("attention_causal", make(attend, is_causal=True), *[f16(1, 32, 4096, 128)] * 3)
    yield call("attention_d40", attend, *[f16(2, 8, 4096, 40)] * 3)
    yield call("attention_d512", attend, *[f16(1, 1, 4096, 512)] * 3)
    yield call("attention_one_query", attend, f16(1, 32, 1, 128), *[f16(1, 32, 32768, 128)] * 2)
    yield call("attention_few_keys", attend, f16(2, 10, 4096, 64), *[f16(2, 10, 77, 64)] * 2)
    yield call("attention_in_windows", attend, *[f16(1024, 3, 49, 32)] * 3, f16(1, 3, 49, 49))
    yield call("attention_open", attend, *[f16(4, 12, 777, 64).opened(batch=0, length=2)] * 3)


def recurrences() -> Iterator[Case]:
    def first(kind: Any, *sizes: int, **settings: Any) -> Callable[[], Any]:
        return lambda: FirstOutput(kind(*sizes, **settings))

    yield layer("gru_b32", first(nn.GRU, 512, 512), f16(300, 32, 512))
    yield layer("gru_small", first(nn.GRU, 64, 96), f16(100, 1, 64))
    yield layer("lstm_one_sequence", first(nn.LSTM, 256, 256), f16(200, 1, 256))
    yield layer("lstm_wide", first(nn.LSTM, 1024, 1024), f16(50, 64, 1024))
    yield layer("lstm_both_ways_f32", first(nn.LSTM, 128, 200, bidirectional=True), f32(80, 16, 128))
    yield layer("lstm_open", first(nn.LSTM, 320, 320), f16(120, 8, 320).opened(length=0))
    yield layer("rnn_tanh", first(nn.RNN, 256, 256), f16(100, 16, 256))


def root_mean_square_norm(x: Any, scale: Any) -> Any:
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * scale


def norms() -> Iterator[Case]:
    yield from both_layouts("group_norm_large", make(nn.GroupNorm, 32, 128), f16(1, 128, 512, 512))
    yield from both_layouts("group_norm_of_10", make(nn.GroupNorm, 32, 320), f16(2, 320, 64, 64))
    yield from both_layouts("instance_norm", make(nn.InstanceNorm2d, 64, affine=True), f16(1, 64, 512, 512))
    yield from both_layouts("batch_norm", make(nn.BatchNorm2d, 256), f16(32, 256, 56, 56))
    yield layer("group_norm_one_group", make(nn.GroupNorm, 1, 64), f16(8, 64, 56, 56))
    yield layer("group_norm_open", make(nn.GroupNorm, 32, 256), open_image(2, 256, 96, 72))
    yield layer("instance_norm_3d", make(nn.InstanceNorm3d, 32, affine=True), f16(1, 32, 96, 96, 96))
    yield layer("layer_norm_4096", make(nn.LayerNorm, 4096), f16(8192, 4096))
    yield layer("layer_norm_96", make(nn.LayerNorm, 96), f16(200704, 96))
    yield layer("layer_norm_small", make(nn.LayerNorm, 768), f16(128, 768))
    yield layer("layer_norm_odd_f32", make(nn.LayerNorm, 1001), f32(4099, 1001))
    yield layer("layer_norm_open", make(nn.LayerNorm, 1024), f16(16, 500, 1024).opened(batch=0, length=1))
    yield call("rms_norm", root_mean_square_norm, f16(4096, 4096), f16(4096))
    yield call("normalize_channels", functional.normalize, f32(8, 256, 60, 80))
    yield layer("softmax_one_row", make(nn.Softmax, -1), f32(1, 128256))
    yield layer("softmax_channels", make(nn.Softmax, 1), f32(4, 150, 256, 256))
    yield layer("softmax_rows", make(nn.Softmax, -1), f16(32, 12, 197, 197))
    yield layer("softmax_short_rows", make(nn.Softmax, -1), f16(1000000, 5))
    yield layer("softmax_open", make(nn.Softmax, -1), f16(4096, 1500).opened(rows=0, columns=1))
    yield layer("log_softmax_long_rows", make(nn.LogSoftmax, -1), f32(512, 50257))


def reductions() -> Iterator[Case]:
    for axis in range(3):
        yield call(f"sum_axis{axis}", make(torch.sum, dim=axis), f16(256, 384, 320))
        yield call(f"max_axis{axis}_odd", make(torch.amax, dim=axis), f32(37, 1001, 129))
    yield call("sum_columns", make(torch.sum, dim=0), f32(16384, 1024))
    yield call("sum_three_columns", make(torch.sum, dim=0), f32(4000000, 3))
    yield call("sum_of_all", lambda x: x.abs().sum(), f32(4096, 4096))
    yield call("mean_for_each_channel", make(torch.mean, dim=(0, 2, 3)), f32(32, 64, 56, 56))
    yield call("mean_of_tokens_open", make(torch.mean, dim=1), f16(32, 512, 768).opened(batch=0, length=1))
    yield call("variance_of_rows", make(torch.var, dim=1), f32(8, 1000000))
    yield call("log_sum_exp", make(torch.logsumexp, dim=1), f32(2048, 8192))
    yield call("argmax_one_row", make(torch.argmax, dim=-1), f32(1, 128256))
    yield call("argmax_channels", make(torch.argmax, dim=1), f32(4, 21, 520, 520))
    yield call("cumsum_rows", make(torch.cumsum, dim=1), f32(64, 50000))
    yield call("cumsum_columns", make(torch.cumsum, dim=0), f32(2048, 2048))
    yield call("top50_of_long_rows", lambda x: x.topk(50)[0], f32(8, 128256))
    yield call("top2_of_short_rows", lambda x: x.topk(2)[0], f32(16384, 64))
    yield call("top1000_of_one_row", lambda x: x.topk(1000)[0], f32(1, 700000))
    yield call("sort_rows", lambda x: x.sort(descending=True)[0], f32(16, 32000))


def pools() -> Iterator[Case]:
    yield from both_layouts("max_pool3x3", make(nn.MaxPool2d, 3, 2, 1), f16(64, 64, 112, 112))
    yield from both_layouts("average_pool2x2", make(nn.AvgPool2d, 2), f16(32, 128, 56, 56))
    yield from both_layouts("global_pool", make(nn.AdaptiveAvgPool2d, 1), f16(128, 2048, 7, 7))
    yield from both_layouts("global_pool_few_channels", make(nn.AdaptiveAvgPool2d, 1), f16(1, 32, 320, 320))
    yield layer("max_pool13x13", make(nn.MaxPool2d, 13, 1, 6), f16(16, 512, 20, 20))
    yield layer("max_pool_odd_f32", make(nn.MaxPool2d, 3, 2, ceil_mode=True), f32(5, 67, 111, 93))
    yield layer("max_pool_open", make(nn.MaxPool2d, 2), open_image(8, 64, 240, 320))
    yield layer("max_pool1d", make(nn.MaxPool1d, 4), f16(16, 128, 16000))
    yield layer("max_pool3d", make(nn.MaxPool3d, 2), f16(2, 32, 64, 96, 96))
    yield layer("average_pool3x3", make(nn.AvgPool2d, 3, 1, 1, count_include_pad=False), f16(32, 288, 35, 35))
    yield layer("adaptive_pool", make(nn.AdaptiveAvgPool2d, 6), f16(4, 2048, 60, 60))


def resampling() -> Iterator[Case]:
    def resize(mode: str, factor: float | None = None, **settings: Any) -> Any:
        return make(nn.Upsample, scale_factor=factor, mode=mode, **settings)

    def grid(*shape: int) -> Input:
        return Input(shape, torch.float32, lambda shape: torch.randn(shape).tanh())

    yield from both_layouts("nearest_x2", resize("nearest", 2.0), f16(8, 256, 64, 64))
    yield from both_layouts("bilinear_x2", resize("bilinear", 2.0, align_corners=True), f16(4, 128, 96, 96))
    yield layer("bilinear_x4_f32", resize("bilinear", 4.0), f32(1, 150, 128, 128))
    yield layer("bilinear_smaller", resize("bilinear", size=(224, 224)), f32(16, 3, 720, 1280))
    yield layer("bilinear_open", resize("bilinear", 2.0), open_image(2, 64, 135, 240))
    yield layer("bicubic", resize("bicubic", size=(1080, 1920)), f32(1, 3, 720, 1280))
    yield layer("trilinear", resize("trilinear", 2.0), f32(1, 16, 48, 48, 48))
    yield layer("linear_1d", resize("linear", 4.0), f32(8, 128, 4000))
    sample = make(functional.grid_sample, align_corners=False)
    yield call("grid_sample", sample, f32(8, 64, 128, 128), grid(8, 128, 128, 2))
    yield call("grid_sample_points", sample, f32(16, 32, 100, 150), grid(16, 900, 4, 2))


def draw_boxes(shape: tuple[int, ...]) -> Any:
    """Their last four columns are corners in an image of 800 by 800. Any column before those is zero."""
    corners, sides = 700 * torch.rand(shape[0], 2), 4 + 90 * torch.rand(shape[0], 2)
    return torch.cat([torch.zeros(shape[0], shape[1] - 4), corners, corners + sides], dim=1)


def draw_scores(shape: tuple[int, ...]) -> Any:
    """All differ, so that they have one order."""
    return (torch.randperm(shape[0]) + 1) / shape[0]


def detection() -> Iterator[Case]:
    def boxes(count: int, columns: int) -> Input:
        return Input((count, columns), torch.float32, draw_boxes)

    def suppress(boxes: Any, scores: Any) -> Any:
        return torchvision.ops.nms(boxes, scores, 0.5)

    def align(size: int, scale: float, samples: int) -> Any:
        return make(torchvision.ops.roi_align, output_size=size, spatial_scale=scale, sampling_ratio=samples)

    for count in 300, 2000, 10000:
        yield waiting(call(f"nms_{count}", suppress, boxes(count, 4), Input((count,), torch.float32, draw_scores)))
    yield call("roi_align_7x7", align(7, 0.25, 2), f32(1, 256, 200, 200), boxes(1000, 5))
    yield call("roi_align_14x14_adaptive", align(14, 0.125, 0), f32(1, 256, 100, 100), boxes(100, 5))
    yield call("box_overlaps", torchvision.ops.box_iou, boxes(2000, 4), boxes(3000, 4))
    yield waiting(call("nonzero", lambda x: (x > 1).nonzero(), f32(1000, 2000)))
    yield waiting(call("select_by_mask", lambda x, scores: x[scores > 1], f32(25200, 85), f32(25200)))


def moves() -> Iterator[Case]:
    def join(axis: int) -> Any:
        return lambda *parts: torch.cat(parts, axis)

    def pad(mode: str, *sides: int) -> Any:
        return make(functional.pad, pad=sides, mode=mode)

    yield call("to_channels_last", lambda x: x.permute(0, 2, 3, 1), f16(32, 64, 128, 128))
    yield call("to_three_planes", lambda x: x.permute(0, 3, 1, 2), f32(8, 720, 1280, 3))
    yield call("transpose_odd", lambda x: x.t(), f32(4099, 3001))
    yield call("transpose_heads", lambda x: x.transpose(1, 2), f16(16, 1024, 16, 64))
    yield call("transpose_open", lambda x: x.transpose(1, 2), f16(16, 1500, 512).opened(batch=0, length=1))
    yield layer("pixel_shuffle", make(nn.PixelShuffle, 2), f16(4, 256, 128, 128))
    yield layer("unfold", make(nn.Unfold, 3, padding=1), f16(4, 64, 64, 64))
    yield call("concat_channels", join(1), f16(16, 128, 80, 80), f16(16, 256, 80, 80))
    yield call("concat_last_axis_odd", join(-1), f16(100000, 4), f16(100000, 1), f16(100000, 80))
    yield call("concat_many", join(1), *[f16(32, 32, 28, 28)] * 12)
    yield call("concat_cache_open", join(2), f16(4, 8, 4000, 128).opened(past=2), f16(4, 8, 1, 128))
    yield call("split_in_three", lambda x: x.chunk(3, -1), f16(8192, 2304))
    yield call("slice_with_steps", lambda x: x[..., ::2, 1::2], f16(16, 12, 640, 640))
    yield call("flip", lambda x: x.flip(-1), f32(16, 3, 512, 512))
    yield call("roll", lambda x: x.roll((-3, -3), (1, 2)), f16(64, 56, 56, 96))
    yield call("tile", lambda x: x.repeat(1, 4, 1, 1), f16(4, 8, 2048, 128))
    yield call("lower_triangle", torch.tril, f16(8, 2048, 2048))
    yield call("pad_with_zeros", pad("constant", 0, 1, 0, 1), f16(32, 96, 112, 112))
    yield call("pad_by_reflection", pad("reflect", 4, 4, 4, 4), f16(4, 32, 512, 512))
    yield call("pad_with_edges_open", pad("replicate", 1, 1, 1, 1), open_image(4, 64, 135, 241))


def lookups() -> Iterator[Case]:
    def places(*shape: int) -> Input:
        return Input(shape, torch.int64, lambda shape: torch.rand(shape[0], 4096).argsort()[:, : shape[1]].contiguous())

    yield layer("embedding", make(nn.Embedding, 32000, 1024), indices(32000, 16, 512))
    yield layer("embedding_open", make(nn.Embedding, 30522, 384), indices(30522, 8, 77).opened(batch=0, length=1))
    yield call("embedding_bag", lambda table, rows: table[rows].sum(1), f32(1000000, 64), indices(1000000, 8192, 40))
    yield call("gather_columns", lambda x, at: x.index_select(1, at), f32(2048, 8192), indices(8192, 1000))
    yield call("gather_elements", lambda x, at: x.gather(1, at), f32(4096, 4096), indices(4096, 4096, 512))
    yield call("gather_points", lambda x, i, j: x[i, j], f16(512, 512, 64), *[indices(512, 100000)] * 2)
    yield call(
        "scatter_elements", lambda x, at, new: x.scatter(1, at, new), f32(1024, 4096), places(1024, 256), f32(1024, 256)
    )
    edges = f32(20000, 64), indices(20000, 200000, 1), f32(200000, 64)
    yield call("scatter_add_rows", lambda x, at, new: x.scatter_add(0, at.expand(-1, 64), new), *edges)


def rotate(x: Any, cosines: Any, sines: Any) -> Any:
    first, second = x.chunk(2, -1)
    return x * cosines + torch.cat([-second, first], -1) * sines


def elementwise() -> Iterator[Case]:
    yield call("add_large", torch.add, *[f16(8192, 4096)] * 2)
    yield call("add_tiny", torch.add, *[f32(1000)] * 2)
    yield call("add_outer", torch.add, f32(4099, 1), f32(1, 3001))
    yield call("add_open", torch.add, *[f16(1001, 3003).opened(rows=0, columns=1)] * 2)
    yield call("scale_channels", torch.mul, f16(64, 672, 7, 7), f16(64, 672, 1, 1))
    yield call("gelu", functional.gelu, f16(8192, 3072))
    yield call("mish", functional.mish, f16(16, 64, 160, 160))
    yield call("power", lambda x, y: (x.abs() + 0.1).pow(y.tanh()), *[f32(2048, 2048)] * 2)
    yield call("swiglu", lambda gate, x: functional.silu(gate) * x, *[f16(2048, 11008)] * 2)
    yield call("where", lambda x, y: torch.where(y > 0, x, y), f16(16, 12, 512, 512), f16(16, 1, 1, 512))
    yield call("cast", lambda x: x.half(), f32(4096, 4096))
    yield call("rotary_embedding", rotate, f16(4, 32, 1024, 128), *[f16(1024, 128)] * 2)
    yield layer("prelu", make(nn.PReLU, 64), f16(32, 64, 112, 112))


def cases() -> Iterator[Case]:
    for group in convolutions, transposed_convolutions, products, attention, recurrences, norms, reductions:
        yield from group()
    for group in pools, resampling, detection, moves, lookups, elementwise:
        yield from group()
