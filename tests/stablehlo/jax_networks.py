"""A small BERT and ResNet in JAX, written as Flax writes them, and the same networks as ONNX graphs."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from onnx import helper, numpy_helper

LAYERS, WIDTH, HEADS, VOCABULARY, LENGTH = 2, 256, 4, 2000, 128
STAGES = (24, 48, 96, 192)


class Weights:
    """Seeded arrays, made when they are first asked for."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.arrays = {}

    def __call__(self, name, *shape, mean=0.0):
        if name not in self.arrays:
            scale = np.prod(shape[:-1]) ** -0.5 if len(shape) > 1 else 0.1
            self.arrays[name] = np.float32(mean + scale * self.random.standard_normal(shape))
        return self.arrays[name]


def bert(w, ids, mask):
    def dense(x, name, width):
        return x @ w(name, x.shape[-1], width) + w(name + ".bias", width)

    def norm(x, name):
        mean = x.mean(-1, keepdims=True)
        variance = jnp.maximum(0, jnp.square(x).mean(-1, keepdims=True) - jnp.square(mean))
        return (x - mean) * (jax.lax.rsqrt(variance + 1e-12) * w(name, WIDTH, mean=1)) + w(name + ".bias", WIDTH)

    table = jnp.asarray(w("words", VOCABULARY, WIDTH))
    x = norm(jnp.take(table, ids, axis=0) + w("places", LENGTH, WIDTH), "embedded")
    bias = jnp.where(mask[:, None, None, :] > 0, 0, jnp.finfo(x.dtype).min)
    for n in range(LAYERS):
        q, k, v = (dense(x, f"{n}.{part}", WIDTH).reshape(*ids.shape, HEADS, -1) for part in "qkv")
        scores = jnp.einsum("bqhd,bkhd->bhqk", q / jnp.sqrt(q.shape[-1]), k) + bias
        mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(x.shape)
        x = norm(x + dense(mixed, f"{n}.out", WIDTH), f"{n}.attended")
        hidden = jax.nn.gelu(dense(x, f"{n}.up", 4 * WIDTH), approximate=False)
        x = norm(x + dense(hidden, f"{n}.down", WIDTH), f"{n}.fed")
    x = norm(jax.nn.gelu(dense(x, "head", WIDTH), approximate=False), "headed")
    return x @ table.T + w("logits.bias", VOCABULARY)


def residual_stages(x, convolve, relu):
    for stage, width in enumerate(STAGES):
        for block in range(2):
            name, stride = f"{stage}.{block}", 2 if stage > 0 and block == 0 else 1
            y = convolve(relu(convolve(x, name + ".a", 3, width, stride)), name + ".b", 3, width, 1)
            x = relu(y, convolve(x, name + ".skip", 1, width, stride) if stride == 2 else x)
    return x


def resnet(w, image):
    def convolve(x, name, size, width, stride):
        kernel = w(name, size, size, x.shape[-1], width)
        y = jax.lax.conv_general_dilated(
            x, kernel, (stride,) * 2, [(size // 2,) * 2] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        factor = jax.lax.rsqrt(jnp.asarray(w(name + ".var", width, mean=1)) + 1e-5) * w(name + ".scale", width, mean=1)
        return (y - w(name + ".mean", width)) * factor + w(name + ".bias", width)

    x = jax.nn.relu(convolve(image, "stem", 7, STAGES[0], 2))
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])
    x = residual_stages(x, convolve, lambda y, skip=None: jax.nn.relu(y if skip is None else y + skip))
    return x.mean((1, 2)) @ w("classes", STAGES[-1], 1000) + w("classes.bias", 1000)


class Graph:
    """Collects ONNX nodes. An operand is the name of a value, or an array."""

    def __init__(self):
        self.nodes, self.constants = [], []

    def __call__(self, op_type, *operands, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.nodes.append(helper.make_node(op_type, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def model(self, inputs, output):
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ]
        result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "twin", ports, [result], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def onnx_bert(w, inputs):
    g = Graph()

    def dense(x, name):
        return g("Add", g("MatMul", x, w(name)), w(name + ".bias"))

    def norm(x, name):
        return g("LayerNormalization", x, w(name), w(name + ".bias"), epsilon=1e-12)

    x = norm(g("Add", g("Gather", w("words"), "ids"), w("places")), "embedded")
    seen = g("Greater", g("Unsqueeze", "mask", [1, 2]), np.int32(0))
    bias = g("Where", seen, np.float32(0), np.finfo(np.float32).min)
    for n in range(LAYERS):
        q, k, v = (
            g("Transpose", g("Reshape", dense(x, f"{n}.{part}"), [0, 0, HEADS, -1]), perm=order)
            for part, order in zip("qkv", [(0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)], strict=True)
        )
        scores = g("Add", g("Div", g("MatMul", q, k), np.float32(np.sqrt(WIDTH // HEADS))), bias)
        mixed = g("Reshape", g("Transpose", g("MatMul", g("Softmax", scores), v), perm=(0, 2, 1, 3)), [0, 0, -1])
        x = norm(g("Add", x, dense(mixed, f"{n}.out")), f"{n}.attended")
        x = norm(g("Add", x, dense(g("Gelu", dense(x, f"{n}.up")), f"{n}.down")), f"{n}.fed")
    x = norm(g("Gelu", dense(x, "head")), "headed")
    return g.model(inputs, g("Add", g("MatMul", x, w("words").T), w("logits.bias")))


def onnx_resnet(w, inputs):
    g = Graph()

    def convolve(x, name, size, _, stride):
        y = g("Conv", x, w(name).transpose(3, 2, 0, 1), strides=(stride,) * 2, pads=(size // 2,) * 4)
        return g("BatchNormalization", y, *(w(f"{name}.{part}") for part in ("scale", "bias", "mean", "var")))

    x = g("Relu", convolve(g("Transpose", "image", perm=(0, 3, 1, 2)), "stem", 7, STAGES[0], 2))
    x = g("MaxPool", x, kernel_shape=(3, 3), strides=(2, 2), pads=(1,) * 4)
    x = residual_stages(x, convolve, lambda y, skip=None: g("Relu", y if skip is None else g("Add", y, skip)))
    return g.model(inputs, g("Gemm", g("Flatten", g("GlobalAveragePool", x)), w("classes"), w("classes.bias")))
