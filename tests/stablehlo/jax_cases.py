"""Writes cases for `isorun check` that hold what JAX exports and computes.

python tests/stablehlo/jax_cases.py FOLDER [NAME]...
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import jax_networks as networks
import numpy as np
from case_folder import write_case
from jax import lax
from jax.scipy import special

import isorun

RANDOM = np.random.default_rng(2)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(end, *shape):
    return RANDOM.integers(0, end, shape, dtype=np.int32)


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def training_step(weights, images, labels):
    def loss(weights):
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.nn.relu(lax.conv_general_dilated(images, weights[0], (1, 1), "SAME", dimension_numbers=layout))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        x = lax.conv_general_dilated(x, weights[1], (2, 2), "SAME", dimension_numbers=layout)
        x = jnp.tanh((x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5))
        x = lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") / 4
        return cross_entropy(x.reshape(len(x), -1) @ weights[2] + weights[3], labels)

    value, slopes = jax.value_and_grad(loss)(weights)
    return value, [w - 0.1 * slope for w, slope in zip(weights, slopes, strict=True)]


def grouped_gradients(x, kernel):
    def loss(x, kernel):
        return jnp.sin(lax.conv_general_dilated(x, kernel, (2,), [(2, 1)], (3,), (2,), feature_group_count=2)).sum()

    return jax.value_and_grad(loss, (0, 1))(x, kernel)


def control_flow(x, which):
    state, history = lax.scan(lambda h, row: (jnp.tanh(h @ x[:4] + row), h.sum()), jnp.zeros(4), x)
    doubled = lax.while_loop(lambda y: y.sum() < 100, lambda y: y * 2, jnp.abs(state))
    return history, doubled, lax.switch(which, [jnp.sin, jnp.cos, jnp.abs], x), lax.cond(x[0, 0] > 0, jnp.exp, abs, x)


def ordering(x, places):
    updated = x.at[places].add(x[:5]).at[1:3, ::2].set(7)
    return jnp.argsort(x), lax.top_k(x, 3), x.argmax(0), jnp.cumsum(x, 1), lax.cummax(x, 0, reverse=True), updated


def special_functions(x):
    positive = abs(x) + 0.1
    unary = (special.erf, special.erfc, special.gammaln, special.digamma, special.i1e, jnp.arcsinh, jnp.cbrt)
    return [f(x) for f in unary], special.erfinv(jnp.tanh(x)), special.zeta(positive + 1, positive)


def linear_algebra(x, y):
    factor = jnp.linalg.cholesky(x @ x.mT + jnp.eye(5))
    return factor, jax.scipy.linalg.cho_solve((factor, True), y)


def factorizations(x, tall):
    """Vectors have no fixed sign, so products of them are compared."""
    values, vectors = jnp.linalg.eigh(x + x.mT)
    results = [jnp.linalg.inv(x), jnp.linalg.slogdet(x), jax.scipy.linalg.expm(x), values]
    results += [(vectors * jnp.exp(values / 4)[..., None, :]) @ vectors.mT, jnp.linalg.cholesky(x @ x.mT + jnp.eye(5))]
    for y in tall, tall.T:
        left, singular, right = jnp.linalg.svd(y)
        results += [jax.scipy.linalg.lu(y), jnp.linalg.qr(y), jnp.linalg.qr(y, "complete"), jnp.linalg.pinv(y)]
        results += [singular, left.T @ left, (left[:, :4] * singular) @ right[:4], jnp.linalg.svdvals(y[:, :1] * y[:1])]
    return results


def spectra(x):
    z = jnp.fft.fft2(x) / 4
    mixed = (z * (1 + 2j) - jnp.exp(1j * x)) / jnp.sqrt(z + 3j) + jnp.log(z + 9) * jnp.where(z == z[0], z**2, -z)
    found = [
        mixed,
        z.conj().T @ z,
        z.sum(0),
        jnp.fft.ifft(z[::-1], 9),
        jnp.fft.rfft(x),
        (z + 9) ** 0.3,
        jnp.cumsum(z, 0),
    ]
    return [(y.real, y.imag) for y in found], abs(z), jnp.fft.irfft2(jnp.fft.rfft2(x) * 2, x.shape), jnp.fft.irfft(z)


def generated_bits(seed):
    key = jax.random.key(seed, impl="rbg")
    return jax.random.normal(key, (3, 7)), jax.random.bits(jax.random.split(key)[1], (5,), jnp.uint8)


def scatter_over_the_edge(updates, starts):
    return lax.scatter_add(jnp.zeros(6), starts, updates, lax.ScatterDimensionNumbers((1,), (), (0,)))


def open_sizes(x, y):
    joined = jnp.concatenate([x, jnp.pad(y, ((0, 0), (1, 2)))], 1)
    return jax.nn.softmax(x * y) @ x.T, joined[:, 1::2], jnp.cumsum(x, 1), x.reshape(-1) / x.shape[1], x.argmin(1)


def network(function, twin, **inputs):
    weights = networks.Weights()
    return {
        "function": lambda *arrays: function(weights, *arrays),
        "runs": [list(inputs.values())],
        "twin": lambda: twin(weights, inputs),
    }


def case(function, *arguments):
    return {"function": function, "runs": [arguments]}


CASES = {
    "bert": network(
        networks.bert,
        networks.onnx_bert,
        ids=ints(networks.VOCABULARY, 1, networks.LENGTH),
        mask=np.int32(np.arange(networks.LENGTH) < 100)[None],
    ),
    "resnet": network(networks.resnet, networks.onnx_resnet, image=floats(1, 224, 224, 3)),
    "grad_softmax": case(jax.grad(lambda x, y: (jax.nn.softmax(x) * y).sum()), floats(8, 100), floats(8, 100)),
    "grad_log_softmax": case(jax.grad(lambda x, y: (jax.nn.log_softmax(x) * y).sum()), floats(8, 100), floats(8, 100)),
    "grad_cross_entropy": case(jax.grad(cross_entropy), floats(8, 100), ints(100, 8)),
    "cnn_training_step": case(
        training_step,
        [floats(3, 3, 3, 8) / 5, floats(3, 3, 8, 16) / 8, floats(64, 10) / 8, floats(10)],
        floats(8, 16, 16, 3),
        ints(10, 8),
    ),
    "grouped_gradients": case(grouped_gradients, floats(2, 4, 7), floats(6, 2, 3)),
    "control_flow": case(control_flow, floats(6, 4), np.int32(1)),
    "ordering": case(ordering, floats(9, 7), ints(9, 5)),
    "special_functions": case(special_functions, floats(40) * 2),
    "linear_algebra": case(linear_algebra, floats(2, 5, 5), floats(2, 5, 3)),
    **{
        f"factorizations_for_{platform}": case(factorizations, floats(2, 5, 5), floats(7, 4)) | {"platform": platform}
        for platform in ("tpu", "cpu", "cuda")
    },
    "spectra": case(spectra, floats(6, 7)),
    "generated_bits": case(generated_bits, np.int32(3)),
    "scatter_over_the_edge": case(scatter_over_the_edge, floats(3, 3), np.int32([[4], [1], [-1]])),
    "random_normal": case(lambda seed: jax.random.normal(jax.random.key(seed), (50,)), np.int32(3)),
    "open_sizes": {
        "function": open_sizes,
        "runs": [[floats(*shape), floats(*shape)] for shape in [(3, 8), (1, 1), (5, 33)]],
        "shape": "b, n",
    },
}


def export(folder, name, function, runs, twin=None, shape=None, platform=None):
    arguments = jax.export.symbolic_args_specs(tuple(runs[0]), shape) if shape else runs[0]
    results = [(jax.tree.leaves(inputs), jax.tree.leaves(jax.jit(function)(*inputs))) for inputs in runs]
    model = (
        [jax.export.export(jax.jit(function), platforms=[platform])(*arguments)] if platform else [function, *arguments]
    )
    write_case(folder / name, "model.mlir", isorun.from_jax(*model), results)
    if twin:
        write_case(folder / f"{name}_onnx", "model.onnx", twin().SerializeToString(), results)


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        export(Path(sys.argv[1]), name, **CASES[name])
