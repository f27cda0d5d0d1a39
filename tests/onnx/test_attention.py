"""Attention, and the other fused operators of com.microsoft."""

import math

import numpy as np
import pytest
from operator_cases import Setting, case, each_form, f, i, model_of, weights


def fused(name, op, *operands, **attributes):
    return case(name, f"com.microsoft.{op}", *operands, **attributes)


def ids(high, *shape):
    return i(0, high, *shape, dtype=np.int32)


def projected(name, mask=None, past=None, bias=None, **attributes):
    operands = [f(2, 3, 6), weights(6, 24), weights(24), mask, past, bias]
    return fused(name, "Attention", *operands, num_heads=2, outputs=1 if past is None else 2, **attributes)


def grouped(name, length, past, lasts, *rest, packed=False, **attributes):
    """Four query heads share two others. `lasts` are the places of the samples' last tokens."""
    batch = len(lasts)
    qkv = [f(batch, length, 128), None, None] if packed else [f(batch, length, size) for size in (64, 32, 32)]
    caches = [f(batch, 2, past, 16), f(batch, 2, past, 16)]
    operands = [*qkv, *caches, np.int32(lasts), Setting(max(lasts) + 1, np.int32), *rest]
    return fused(name, "GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, outputs=3, **attributes)


def outer_cache(name, lengths, opset=24, **attributes):
    """Three queries, and a cache with room for six keys, of which each sample has `lengths`."""
    operands = [f(2, 2, 3, 4), f(2, 2, 6, 4), f(2, 2, 6, 4), None, None, None, np.int64(lengths)]
    return case(name, "Attention", *operands, opset=opset, **attributes)


ANGLES = [weights(12, 8), weights(12, 8)]
PADDED = np.int32([[0, 1, 1, 1, 1], [1, 1, 1, 1, 1]])

CASES = [
    case("shared_heads", "Attention", f(2, 4, 3, 5), f(2, 2, 6, 5), f(2, 2, 6, 7), f(3, 6), opset=23, softcap=2.0),
    case(
        "causal_with_past",
        "Attention",
        *[f(2, 3, 8), f(2, 3, 4), f(2, 3, 4), None, f(2, 1, 2, 4), f(2, 1, 2, 4)],
        opset=23,
        outputs=3,
        q_num_heads=2,
        kv_num_heads=1,
        is_causal=1,
    ),
    outer_cache("causal_at_the_end_of_an_outer_cache", [5, 2], is_causal=1),
    outer_cache("windowed_in_an_outer_cache", [6, 4], opset=25, left_window_size=1, right_window_size=1),
    case(
        "causal_window_with_past",
        "Attention",
        *[*[f(1, 2, 3, 4) for _ in "qkv"], None, f(1, 2, 4, 4), f(1, 2, 4, 4)],
        opset=25,
        outputs=3,
        is_causal=1,
        left_window_size=2,
    ),
    case(
        "window_past_the_keys", "Attention", f(1, 1, 5, 4), f(1, 1, 3, 4), f(1, 1, 3, 4), opset=25, left_window_size=0
    ),
    case("query_that_sees_no_key", "Attention", *[f(1, 1, 2, 4)] * 3, np.array([[0, 0], [1, 0]], bool), opset=23),
    case("partial", "RotaryEmbedding", f(2, 2, 3, 20), *ANGLES, i(0, 12, 2, 3), opset=23, rotary_embedding_dim=16),
    projected("with_lengths", np.int32([2, 3])),
    projected("with_ends_and_starts", np.int32([2, 3, 0, 1]), bias=f(1, 2, 3, 3)),
    projected("with_a_mask_for_each_query", ids(2, 2, 3, 3) | np.eye(3, dtype=np.int32), scale=0.3),
    projected("causal_with_past", PADDED, f(2, 2, 2, 2, 4), unidirectional=1),
    projected("with_narrow_values", qkv_hidden_sizes=[10, 10, 4]),
    fused("cross", "MultiHeadAttention", f(2, 3, 8), f(2, 5, 8), f(2, 5, 6), weights(22), PADDED, num_heads=2),
    fused("projected_keys", "MultiHeadAttention", f(2, 3, 8), f(2, 2, 5, 4), f(2, 2, 5, 4), num_heads=2),
    fused(
        "causal_with_past",
        "MultiHeadAttention",
        *[f(2, 3, 8), f(2, 3, 8), f(2, 3, 8), None, None, f(2, 1, 3, 5), f(2, 2, 2, 4), f(2, 2, 2, 4)],
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
    grouped("prompt", 5, 0, [4, 4], *ANGLES, do_rotary=1),
    grouped("next_token", 1, 6, [6, 3], *ANGLES, do_rotary=1, rotary_interleaved=1, packed=True),
    grouped("later_prompt_in_a_larger_cache", 3, 9, [6], softcap=1.5),
    grouped("windowed", 3, 4, [6], local_window_size=2),
    grouped("smoothed", 1, 4, [4], smooth_softmax=1),
    grouped("with_bias_and_sinks", 2, 3, [4], None, None, None, f(1, 4, 2, 5), weights(4)),
    fused("from_an_offset", "RotaryEmbedding", f(2, 3, 32), Setting([4]), *ANGLES),
    fused("interleaved", "RotaryEmbedding", f(2, 2, 3, 16), i(0, 12, 2, 3), *ANGLES, interleaved=1),
    fused("partial", "RotaryEmbedding", f(2, 3, 40), i(0, 12, 2, 3), *ANGLES, num_heads=2, rotary_embedding_dim=16),
    fused("biased", "SkipLayerNormalization", f(2, 3, 8), f(3, 8), *[weights(8)] * 3, outputs=[1, 0, 0, 1]),
    fused("plain", "SkipSimplifiedLayerNormalization", f(2, 3, 8), f(2, 3, 8), weights(8), outputs=[1, 0, 0, 1]),
    case("plain", "SimplifiedLayerNormalization", f(2, 3, 8), weights(8)),
    fused(
        "with_segments",
        "EmbedLayerNormalization",
        *[ids(9, 2, 5), ids(2, 2, 5), weights(9, 8), weights(7, 8), weights(2, 8), weights(8), weights(8)],
        PADDED[:, ::-1].copy(),
        outputs=3,
    ),
    fused("plain", "Gelu", f(3, 8)),
    fused("plain", "BiasGelu", f(3, 8), weights(8)),
    fused("biased", "FastGelu", f(3, 8), weights(8)),
    fused("plain", "QuickGelu", f(3, 8)),
    fused("summed", "FusedConv", f(1, 2, 5, 4), weights(3, 2, 3, 3), weights(3), f(1, 3, 3, 2), activation="Relu"),
    fused("clipped", "FusedConv", f(1, 2, 5, 4), weights(3, 2, 1, 1), activation="Clip", activation_params=[0.0, 0.5]),
    fused("transposed", "FusedMatMul", f(2, 4, 3), f(2, 5, 4), transA=1, transB=1, alpha=0.25),
    fused("batch_second", "FusedMatMul", f(3, 2, 4), f(5, 2, 4), transBatchA=1, transBatchB=1, transB=1),
    fused("leaky", "FusedGemm", f(3, 4), weights(5, 4), f(5), transB=1, activation="LeakyRelu", activation_alpha=0.3),
    fused("selu", "FusedGemm", f(3, 4), weights(4, 5), activation="Selu", activation_alpha=1.2, activation_gamma=2.0),
]


@each_form(CASES)
def test_operator_agrees_with_onnxruntime(isorun, node, form):
    isorun.agrees_with_onnxruntime(*model_of(node, form))


def test_grouped_queries_and_keys_may_be_normalised(isorun, floats):
    q, k, v, scale = floats(1, 2, 16), floats(1, 2, 16), floats(1, 2, 16), floats(16)
    operands = [q, k, v, None, None, np.int32([1]), Setting(2, np.int32), *[None] * 7, scale, scale]
    node = ("com.microsoft.GroupQueryAttention", operands, 21, [1], {"num_heads": 1, "kv_num_heads": 1})
    q, k = (x[0] / np.sqrt((x[0] ** 2).mean(-1, keepdims=True) + 1e-6) * scale for x in (q, k))
    powers = np.tril(np.exp(q @ k.T / 4))
    isorun.gives(*model_of(node, "fixed"), np.float32(powers / powers.sum(-1, keepdims=True) @ v))


def test_linear_attention_corrects_its_state_at_each_step(isorun, floats):
    q, k, v, decay, rate = floats(1, 4, 3), floats(1, 4, 3), floats(1, 4, 2), -abs(floats(1, 4, 3)), floats(1, 4, 1)
    state, outputs = np.zeros((3, 2)), []
    for t in range(4):
        state *= np.exp(decay[0, t])[:, None]
        state += np.outer(k[0, t], rate[0, t] * (v[0, t] - k[0, t] @ state))
        outputs.append(q[0, t] @ state / np.sqrt(3))
    node = ("LinearAttention", [q, k, v, None, decay, rate], 27, [1, 1], {"q_num_heads": 1, "kv_num_heads": 1})
    isorun.gives(*model_of(node, "open"), np.float32([outputs]), np.float32([[state]]))


def test_bias_add_adds_the_bias_and_the_residual(isorun, floats):
    x, bias, residual = floats(2, 3, 8), floats(8), floats(2, 3, 8)
    isorun.gives(*model_of(("com.microsoft.BiasAdd", [x, bias, residual], 21, [1], {}), "open"), x + bias + residual)


def test_bias_split_gelu_gates_the_first_half_by_the_second(isorun, floats):
    x, bias = floats(2, 3, 8), floats(8)
    value, gate = np.split(x + bias, 2, -1)
    expected = value * gate * (1 + np.vectorize(math.erf)(gate / math.sqrt(2))) / 2
    isorun.gives(*model_of(("com.microsoft.BiasSplitGelu", [x, bias], 21, [1], {}), "open"), np.float32(expected))


@pytest.mark.parametrize(("channels_last", "activation"), [(1, 1), (0, 0)])
def test_group_norm_takes_either_layout_and_may_activate(isorun, floats, channels_last, activation):
    x, scale, bias = floats(2, 3, 5, 6), floats(6), floats(6)
    groups = x.reshape(2, 15, 2, 3)
    normal = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    y = normal.reshape(x.shape) * scale + bias
    if activation:
        y /= 1 + np.exp(-y)
    if not channels_last:
        x, y = (np.moveaxis(array, -1, 1) for array in (x, y))
    attributes = {"groups": 2, "channels_last": channels_last, "activation": activation}
    isorun.gives(*model_of(("com.microsoft.GroupNorm", [x, scale, bias], 21, [1], attributes), "open"), y)


def test_heads_must_divide_evenly(isorun):
    model = "g (float[1,3,2,4] q, float[1,2,2,4] k) => (float[1,3,2,4] y) { y = Attention(q, k, k) }"
    isorun.refuses(isorun.parse(model, 23), "3 query heads cannot share 2")
