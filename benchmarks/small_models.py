"""Small models in ONNX's text syntax: blocks of large ones, products, and operators that sort, scan or scatter."""

import math
from dataclasses import dataclass, field

import numpy as np
import onnx

OPSET = 21


@dataclass(frozen=True)
class Graph:
    text: str
    # The shape of each weight, and the axis that counts its outputs.
    weights: dict[str, tuple[list[int], int]] = field(default_factory=dict)


def attention_of_heads(masking: str) -> Graph:
    """ONNX's text gives an f16 by its bits: 11688 is one over the root of 128, and 64512 is minus infinity."""
    q, k, v, y = (f"float16[batch,32,seq,128] {name}" for name in "qkvy")
    return Graph(
        f"""({q}, {k}, {v}) => ({y}) <float16 scale = {{11688}}> {{
            keys = Transpose<perm = [0, 1, 3, 2]>(k)  dots = MatMul(q, keys)  scores = Mul(dots, scale)
            {masking}
            weights = Softmax(masked)  y = MatMul(weights, v)
        }}"""
    )


GRAPHS = {
    "mlp": Graph(
        """(float[batch,256] x) => (float[batch,256] y) {
            wide = MatMul(x, up)
            active = Gelu(wide)
            y = MatMul(active, down)
        }""",
        {"up": ([256, 1024], 1), "down": ([1024, 256], 1)},
    ),
    "attention": Graph(
        """(float[batch,4,64,32] q, float[batch,4,64,32] k, float[batch,4,64,32] v) => (float[batch,4,64,32] y) {
            keys = Transpose<perm = [0, 1, 3, 2]>(k)
            scores = MatMul(q, keys)
            shares = Softmax(scores)
            y = MatMul(shares, v)
        }"""
    ),
    "residual_block": Graph(
        """(float[batch,32,14,14] x) => (float[batch,32,14,14] y) {
            inner = Conv<pads = [1, 1, 1, 1]>(x, first)
            active = Relu(inner)
            outer = Conv<pads = [1, 1, 1, 1]>(active, second)
            y = Add(outer, x)
        }""",
        {"first": ([32, 32, 3, 3], 0), "second": ([32, 32, 3, 3], 0)},
    ),
    "inverted_residual": Graph(
        """(float[batch,16,28,28] x) => (float[batch,16,28,28] y) {
            wide = Conv(x, expand)
            active = HardSwish(wide)
            mixed = Conv<group = 64, pads = [1, 1, 1, 1]>(active, depthwise)
            narrow = Conv(mixed, project)
            y = Add(narrow, x)
        }""",
        {"expand": ([64, 16, 1, 1], 0), "depthwise": ([64, 1, 3, 3], 0), "project": ([16, 64, 1, 1], 0)},
    ),
    "layer_norm": Graph(
        "(float[batch,32,768] x) => (float[batch,32,768] y) { y = LayerNormalization(x, scale, bias) }",
        {"scale": ([768], 0), "bias": ([768], 0)},
    ),
    "softmax": Graph("(float[batch,32,1000] x) => (float[batch,32,1000] y) { y = Softmax(x) }"),
    "lstm": Graph(
        '(float[16,batch,64] x) => (float[1,batch,64] y) { "", y = LSTM<hidden_size = 64>(x, w, r) }',
        {"w": ([1, 256, 64], 1), "r": ([1, 256, 64], 1)},
    ),
    "pool_and_resize": Graph(
        """(float[batch,16,56,56] x) => (float[batch,16,56,56] y) <float[4] scales = {1, 1, 2, 2}> {
            small = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)
            y = Resize<mode = "linear">(small, "", scales)
        }"""
    ),
    "matmul": Graph("(float[2048,2048] x) => (float[2048,2048] y) { y = MatMul(x, w) }", {"w": ([2048, 2048], 1)}),
    "matmul_of_inputs": Graph("(float[2048,2048] a, float[2048,2048] b) => (float[2048,2048] y) { y = MatMul(a, b) }"),
    "matmul_f16": Graph("(float16[n,n] a, float16[n,n] b) => (float16[n,n] y) { y = MatMul(a, b) }"),
    "long_attention": attention_of_heads("masked = Identity(scores)"),
    "causal_attention": attention_of_heads(
        """sizes = Shape<start = 2>(scores)  hidden = ConstantOfShape<value = float16[1] {64512}>(sizes)
           one = Constant<value_int = 1>()  mask = Trilu(hidden, one)  masked = Add(scores, mask)"""
    ),
    "top_k": Graph("(float[count] x) => (float[100] y) <int64[1] k = {100}> { y, places = TopK(x, k) }"),
    "cumsum": Graph("(float[count] x) => (float[count] y) <int64 axis = {0}> { y = CumSum(x, axis) }"),
    "nonzero": Graph("(float[count] x) => (int64[1,found] y) { y = NonZero(x) }"),
    "unique": Graph("(int64[count] x) => (int64[found] y) { y = Unique(x) }"),
    "scatter_add": Graph(
        """(float[count] x, int64[count] places) => (float[count] y) {
            y = ScatterElements<reduction = "add">(x, places, x)
        }"""
    ),
}


def build(name: str, graph: Graph) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {OPSET}]> {name} {graph.text}')
    random = np.random.default_rng(0)
    for weight, (shape, output_axis) in graph.weights.items():
        # This deviation keeps the scale of the activations.
        elements = random.normal(0, math.sqrt(shape[output_axis] / math.prod(shape)), shape)
        model.graph.initializer.append(onnx.numpy_helper.from_array(elements.astype(np.float32), weight))
    return model
