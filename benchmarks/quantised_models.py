"""Quantised models: networks that ONNX Runtime's tools quantise, and the products of decoding one token."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import no_telemetry  # noqa: F401
import numpy as np
import onnx
import skeletons
import small_models
from onnxruntime import quantization

# The inputs and outputs of each product.
PRODUCTS = [(1024, 8192), (8192, 1024)] * 8
BLOCK = 32

BERT_LAYER = small_models.Graph(
    """(float[1,128,768] x) => (float[1,128,768] y)
    <int64[4] heads = {1, 128, 12, 64}, int64[3] whole = {1, 128, 768}, float eighth = {0.125}> {
        q0 = MatMul(x, wq)  q1 = Add(q0, bq)  q2 = Reshape(q1, heads)  q = Transpose<perm = [0, 2, 1, 3]>(q2)
        k0 = MatMul(x, wk)  k1 = Add(k0, bk)  k2 = Reshape(k1, heads)  k = Transpose<perm = [0, 2, 3, 1]>(k2)
        v0 = MatMul(x, wv)  v1 = Add(v0, bv)  v2 = Reshape(v1, heads)  v = Transpose<perm = [0, 2, 1, 3]>(v2)
        s0 = MatMul(q, k)  s1 = Mul(s0, eighth)  shares = Softmax(s1)
        m0 = MatMul(shares, v)  m1 = Transpose<perm = [0, 2, 1, 3]>(m0)  mixed = Reshape(m1, whole)
        a0 = MatMul(mixed, wa)  a1 = Add(a0, ba)  a2 = Add(a1, x)  attended = LayerNormalization(a2, g1, b1)
        u0 = MatMul(attended, wu)  u1 = Add(u0, bu)  active = Gelu(u1)
        d0 = MatMul(active, wd)  d1 = Add(d0, bd)  d2 = Add(d1, attended)  y = LayerNormalization(d2, g2, b2)
    }""",
    dict.fromkeys(["wq", "wk", "wv", "wa"], ([768, 768], 1))
    | dict.fromkeys(["bq", "bk", "bv", "ba", "bd", "g1", "b1", "g2", "b2"], ([768], 0))
    | {"wu": ([768, 3072], 1), "bu": ([3072], 0), "wd": ([3072, 768], 1)},
)


def float_network(name: str) -> onnx.ModelProto:
    return small_models.build(name, BERT_LAYER) if name == "bert_layer" else skeletons.filled(name)


def drop_tails(model: onnx.ModelProto) -> None:
    """A skeleton is filled with uniform numbers. They only span the 8 bits if no rare large weight set the scale."""
    for weight in model.graph.initializer:
        if len(weight.dims) > 1:
            elements = onnx.numpy_helper.to_array(weight)
            weight.raw_data = elements.clip(-1.5 * elements.std(), 1.5 * elements.std()).astype(np.float32).tobytes()


class Calibration:
    """One input, in the range that `isorun bench` seeds."""

    def __init__(self, port: onnx.ValueInfoProto) -> None:
        shape = [size.dim_value or 1 for size in port.type.tensor_type.shape.dim]
        self.feeds = iter([{port.name: np.random.default_rng(0).random(shape, np.float32)}])

    def get_next(self) -> object:
        return next(self.feeds, None)


def quantise(network: str, form: str, path: Path, weights: str = "7-bit") -> None:
    """`weights` are "7-bit", "signed" or "unsigned". On AVX2, ONNX Runtime's sums saturate with the signed ones.

    Each has one scale: a skeleton would seed the scales of channels apart from those of their biases.
    """
    model = float_network(network)
    if network == "bert_layer" and weights != "7-bit":
        drop_tails(model)
    weight_type = quantization.QuantType.QUInt8 if weights == "unsigned" else quantization.QuantType.QInt8
    settings = {"weight_type": weight_type, "reduce_range": weights == "7-bit"}
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, **settings)
    else:
        settings |= {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(model, path, Calibration(model.graph.input[0]), **settings)


class Chain:
    """A graph in which each product takes the result of the last. Its scales keep the size of the activations."""

    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="products")
        self.random = np.random.default_rng(0)

    def constant(self, elements: np.typing.NDArray[np.generic]) -> str:
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.append(onnx.numpy_helper.from_array(elements, name))
        return name

    def node(self, operator: str, *inputs: str, domain: str = "", **attributes: int) -> str:
        name = f"result{len(self.graph.node)}"
        self.graph.node.append(onnx.helper.make_node(operator, inputs, [name], None, None, domain, None, **attributes))
        return name

    def dynamic(self, x: str, inputs: int, outputs: int) -> str:
        narrow, scale, zero = (f"{x}_{part}" for part in ("narrow", "scale", "zero"))
        self.graph.node.append(onnx.helper.make_node("DynamicQuantizeLinear", [x], [narrow, scale, zero]))
        weights = self.constant(self.random.integers(-63, 64, (inputs, outputs), np.int8))
        sums = self.node("Cast", self.node("MatMulInteger", narrow, weights, zero), to=onnx.TensorProto.FLOAT)
        weight_scale = self.constant(np.array(math.sqrt(3 / inputs) / 63, np.float32))
        return self.node("Mul", sums, self.node("Mul", scale, weight_scale))

    def plain(self, x: str, inputs: int, outputs: int) -> str:
        weights = self.random.uniform(-1, 1, (inputs, outputs)) * math.sqrt(3 / inputs)
        return self.node("MatMul", x, self.constant(weights.astype(np.float32)))

    def by_column(self, x: str, inputs: int, outputs: int) -> str:
        weights = self.constant(self.random.integers(-127, 128, (inputs, outputs), np.int8))
        scales = self.random.uniform(0.9, 1.1, outputs) * math.sqrt(3 / inputs) / 127
        return self.node("MatMul", x, self.node("DequantizeLinear", weights, self.constant(scales.astype(np.float32))))

    def in_blocks(self, x: str, inputs: int, outputs: int, accuracy_level: int = 0) -> str:
        weights = self.constant(self.random.integers(0, 256, (outputs, inputs // BLOCK, BLOCK // 2), np.uint8))
        # Scales of both signs cancel the mean of weights from -8 to 7.
        scales = self.random.uniform(-1, 1, outputs * inputs // BLOCK) * 3 / (8 * math.sqrt(inputs))
        layout = {"K": inputs, "N": outputs, "bits": 4, "block_size": BLOCK, "accuracy_level": accuracy_level}
        operands = x, weights, self.constant(scales.astype(np.float32))
        return self.node("MatMulNBits", *operands, domain="com.microsoft", **layout)


def one_token(product: Callable[[Chain, str, int, int], str], path: Path) -> None:
    chain = Chain()
    result = "x"
    for inputs, outputs in PRODUCTS:
        result = product(chain, result, inputs, outputs)
    for ports, name in (chain.graph.input, "x"), (chain.graph.output, result):
        ports.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, PRODUCTS[0][0]]))
    opsets = [onnx.helper.make_opsetid("", small_models.OPSET), onnx.helper.make_opsetid("com.microsoft", 1)]
    onnx.save(onnx.helper.make_model(chain.graph, opset_imports=opsets, ir_version=10), path)


WRITERS: dict[str, Callable[[Path], None]] = {
    "mobilenet_v2_qdq": partial(quantise, "mobilenet_v2", "QDQ"),
    "mobilenet_v2_qoperator": partial(quantise, "mobilenet_v2", "QOperator"),
    "resnet50_qdq": partial(quantise, "resnet50", "QDQ"),
    "bert_layer_qdq": partial(quantise, "bert_layer", "QDQ"),
    "bert_layer_dynamic": partial(quantise, "bert_layer", "dynamic"),
    **{
        f"{network}_{form.lower()}_{weights}": partial(quantise, network, form, weights=weights)
        for network, form in [("mobilenet_v2", "QDQ"), ("resnet50", "QDQ"), ("bert_layer", "dynamic")]
        for weights in ["signed", "unsigned"]
    },
    "token_f32": partial(one_token, Chain.plain),
    "token_int8_dynamic": partial(one_token, Chain.dynamic),
    "token_int8": partial(one_token, Chain.by_column),
    "token_int4": partial(one_token, Chain.in_blocks),
    "token_int4_level4": partial(one_token, partial(Chain.in_blocks, accuracy_level=4)),
}
