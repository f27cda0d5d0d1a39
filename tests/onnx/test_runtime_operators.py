"""What ONNX Runtime's model builder, optimiser and quantisers write, and the sloppy files that it runs."""

import numpy as np
import onnxruntime
import pytest
from operator_cases import Setting, case, each_form, f, i, model_of, weights

HEADS = {"num_heads": 4, "kv_num_heads": 2}


def ms(name, op, *operands, **attributes):
    return case(name, f"com.microsoft.{op}", *operands, **attributes)


def octets(*shape):
    return Setting(i(0, 256, *shape), np.uint8)


def scales(*shape):
    return Setting(np.abs(f(*shape)) / 50 + 0.01, np.float32)


def group_query(name, new, added, past, last, total, **attributes):
    operands = [f(2, new, 64), f(2, added, 32), f(2, added, 32), f(2, 2, past, 16), f(2, 2, past, 16)]
    return ms(name, "GroupQueryAttention", *operands, np.int32(last), Setting(total, np.int32), **HEADS, **attributes)


def experts(name, width, **attributes):
    layers = [weights(4, width, 16), weights(4, width), weights(4, 16, 8), weights(4, 16)]
    return ms(name, "MoE", f(2, 3, 16), f(6, 4), *layers, k=2, **attributes)


def quantized_experts(name, bits, *blocks, **attributes):
    # Weights have the same spread at any width, so that sums stay near 1 and lose no digits.
    step = 2.0 ** (4 - bits)
    first = [octets(4, 64, 4 * bits), Setting(scales(4, 64, *blocks).array * step, np.float32), weights(4, 64)]
    second = [octets(4, 32, 4 * bits), Setting(scales(4, 32, *blocks).array * step, np.float32), None]
    attributes |= {"activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
    return ms(
        name,
        "QMoE",
        Setting(f(5, 32), np.float32),
        f(5, 4),
        *first,
        *second,
        k=2,
        expert_weight_bits=bits,
        **attributes,
    )


def linear_attention(rule, *rest):
    operands = [f(2, 5, 32) / 3, f(2, 5, 16) / 3, f(2, 5, 12), f(2, 2, 8, 6), *rest]
    return ms(rule, "LinearAttention", *operands, q_num_heads=4, kv_num_heads=2, update_rule=rule, outputs=2)


SLIDING = {"local_window_size": 4, "sliding_window_cache": 1}
BEAMS = [f(4, 1, 16), f(4, 1, 16), f(4, 1, 16), None, None, None, f(4, 2, 6, 8), f(4, 2, 6, 8), np.int32([3])]
DELTA = [f(2, 5, 2, 8) / 3, f(2, 5, 2, 8) / 3, f(2, 5, 4, 6), None, -np.abs(f(2, 5, 4))]
RAW_GATES = {"gate_activation": "qwen", "beta_activation": "sigmoid", "qk_l2_norm": 1}
CASES = [
    group_query("sliding", 1, 1, 4, [8, 5], 9, outputs=3, **SLIDING),
    group_query("sliding_prompt", 7, 7, 4, [6, 6], 7, outputs=3, **SLIDING),
    group_query("shared_cache", 1, 0, 5, [4, 3], 5),
    ms(
        "long_mask",
        "MultiHeadAttention",
        f(2, 4, 16),
        f(2, 4, 16),
        f(2, 4, 16),
        None,
        np.int32([3, 4, 0, 4, 8, 0, 4, 8]),
        num_heads=2,
    ),
    ms(
        "fixed_cache",
        "MultiHeadAttention",
        *BEAMS,
        i(0, 2, 2, 2, 6, dtype=np.int32),
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
    experts(
        "swiglu",
        16,
        activation_type="swiglu",
        swiglu_fusion=1,
        swiglu_limit=1.5,
        activation_alpha=1.7,
        activation_beta=1.0,
    ),
    *(experts(kind, 8, activation_type=kind, normalize_routing_weights=1) for kind in ("relu", "gelu", "silu")),
    quantized_experts("rows_of_8_bits", 8),
    quantized_experts("blocks_of_4_bits", 4, 2, block_size=16),
    linear_attention("linear"),
    linear_attention("gated", -np.abs(f(2, 5, 16))),
    linear_attention("gated_delta", -np.abs(f(2, 5, 2)), np.abs(f(2, 5, 2)) / 3),
    ms(
        "silu",
        "CausalConvWithState",
        f(2, 3, 5),
        weights(3, 1, 4),
        weights(3),
        f(2, 3, 3),
        activation="silu",
        outputs=2,
    ),
    ms("plain", "GatedDeltaNet", *DELTA, np.abs(f(2, 5, 4)) / 3, f(2, 4, 6, 8), outputs=2),
    ms("raw_gates", "GatedDeltaNet", *DELTA, f(2, 5, 4), f(2, 4, 6, 8), weights(4), weights(4), outputs=2, **RAW_GATES),
    ms("plain", "GatedAdd", f(2, 3, 4), f(2, 3, 4), f(2, 3, 1)),
    ms("heads", "GatedRMSNorm", f(2, 3, 8), weights(4), f(2, 3, 8)),
    ms("plain", "LinearAttentionGate", f(2, 3, 4), weights(4), weights(4), f(2, 3, 4), outputs=2),
    *(
        ms(
            f"layout_{k}",
            "MRotaryEmbedding",
            f(2, 3, 32),
            i(0, 9, 3, 2, 3),
            weights(9, 8),
            weights(9, 8),
            num_heads=2,
            mrope_section=[3, 3, 2],
            mrope_layout=k,
        )
        for k in (0, 1)
    ),
    *(
        ms(f"kind_{k}", "MatMulBnb4", f(3, 32), octets(64), scales(8), K=32, N=4, block_size=16, quant_type=k)
        for k in (0, 1)
    ),
    ms("plain", "NhwcMaxPool", i(0, 255, 1, 5, 4, 3, dtype=np.uint8), kernel_shape=[2, 2], strides=[2, 1]),
    *(ms(metric, "CDist", f(3, 5), f(4, 5), metric=metric) for metric in ("euclidean", "sqeuclidean")),
    case("old", "ImageScaler", f(1, 3, 2, 2), opset=8, scale=2.0, bias=[1.0, 2.0, 3.0]),
    case("old", "Crop", f(1, 3, 6, 7), opset=8, border=[1, 2, 1, 0]),
    case("old", "Affine", f(5), opset=8, alpha=2.0, beta=0.5),
    case("old", "ScaledTanh", f(5), opset=8, alpha=2.0, beta=0.5),
    case("old", "ParametricSoftplus", f(5), opset=8, alpha=2.0, beta=0.5),
    case("old", "MeanVarianceNormalization", f(2, 3, 2, 2), opset=8, across_channels=1),
]


@each_form(CASES)
def test_operator_agrees_with_onnxruntime(isorun, node, form):
    isorun.agrees_with_onnxruntime(*model_of(node, form))


def test_a_sliding_cache_with_room_to_spare_serves_a_whole_generation(isorun):
    """The spare rows are undefined, so each engine is given its own cache back."""
    model, inputs = model_of(group_query("", 1, 1, 6, [0, 0], 1, outputs=3, **SLIDING).values[0], "open")
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    ours = theirs = [None, inputs["x3"], inputs["x4"]]
    total = 0
    for new in 3, 1, 1, 1, 1, 1, 2, 1:
        total += new
        step = {"x0": f(1, new, 64), "x1": f(1, new, 32), "x2": f(1, new, 32)}
        step |= {"x5": np.int32([total - 1]), "x6": np.array(total, np.int32)}
        ours = isorun.run(model, step | {"x3": ours[1][:1], "x4": ours[2][:1]})
        theirs = reference.run(None, step | {"x3": theirs[1][:1], "x4": theirs[2][:1]})
        np.testing.assert_allclose(ours[0], theirs[0], atol=2e-5)


def by_onnxruntime(unfused):
    model, inputs = model_of(unfused.values[0], "fixed")
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


def test_the_diffusion_operators_equal_what_they_fuse(isorun):
    """ONNX Runtime has these only for GPUs."""
    first, last = (0, 3, 1, 2), (0, 2, 3, 1)
    x, kernel, bias, skip, gain = f(2, 5, 4, 6), f(6, 3, 3, 6) / 4, f(6), f(2, 6), f(6)
    plain = by_onnxruntime(case("", "Conv", x.transpose(first), kernel.transpose(first), bias, pads=[1, 1, 1, 1]))
    isorun.gives(
        *model_of(ms("", "NhwcConv", x, kernel, bias, pads=[1, 1, 1, 1]).values[0], "open"), plain.transpose(last)
    )

    total = x + skip[:, None, None] + bias
    normal = by_onnxruntime(case("", "GroupNormalization", total.transpose(first), gain, bias, num_groups=2)).transpose(
        last
    )
    fused = ms("", "SkipGroupNorm", x, gain, bias, skip, bias, groups=2, activation=1, outputs=2)
    isorun.gives(*model_of(fused.values[0], "fixed"), normal / (1 + np.exp(-normal)), total)

    plain = by_onnxruntime(ms("", "FastGelu", x @ kernel[:, 0, 0], bias))
    isorun.gives(*model_of(ms("", "GemmFastGelu", x, kernel[:, 0, 0], bias).values[0], "fixed"), plain)


def test_the_last_constant_of_a_name_counts(isorun):
    nodes = "k = Constant<value_float = 2.0>()  k = Constant<value_float = 3.0>()  y = Mul(x, k)"
    isorun.agrees_with_onnxruntime(f"g (float[2] x) => (float[2] y) {{ {nodes} }}", {"x": f(2)})


def test_the_domain_of_onnxruntime_needs_no_import(isorun):
    isorun.agrees_with_onnxruntime("g (float[2] x) => (float[2] y) { y = com.microsoft.Gelu(x) }", {"x": f(2)})


def test_only_an_empty_part_need_not_fit_the_others(isorun):
    (node,) = case("", "Concat", f(1, 1, 0, 1), f(1, 2, 3, 4), axis=2).values
    isorun.agrees_with_onnxruntime(*model_of(node, "open"))
    isorun.gives(*model_of(node, "fixed"), node[1][1])
    model, inputs = model_of(case("", "Concat", f(1, 1, 2, 1), f(1, 2, 3, 4), axis=2).values[0], "open")
    isorun.refuses(model, r"cannot join shapes \[1,1,2,1\] and \[1,2,3,4\]", inputs)


@pytest.mark.parametrize("opset", [28, 29])
def test_the_newest_opsets_run(isorun, opset):
    model = isorun.parse("g (float[2] x) => (float[2] y) { y = Relu(x) }", opset)
    isorun.gives(model, {"x": np.float32([-1, 2])}, np.float32([0, 2]))


def test_a_newer_opset_is_refused_with_the_way_to_convert_it(isorun):
    model = isorun.parse("g (float[2] x) => (float[2] y) { y = Relu(x) }", 30)
    isorun.refuses(model, r"opset 30 .*convert_version\(model, 29\)")
