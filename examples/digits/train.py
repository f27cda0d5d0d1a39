"""Trains a small convolutional network to read digits, on pictures that it draws itself, and saves it as ONNX.

Writes FOLDER/model.onnx, and unseen pictures with their digits in FOLDER/images.npy and FOLDER/labels.npy.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Weights = dict[str, Array]

SIZE = 16
WINDOW = 4
STRIDE = 2
CHANNELS = 16
FEATURES = CHANNELS * ((SIZE - WINDOW) // STRIDE + 1) ** 2
HIDDEN = 64
TRAINING_PICTURES = 6000
TEST_PICTURES = 500
STEPS = 800
BATCH = 64

# A digit is a stroke through these points of a grid that is two wide and three high: 0 1 / 2 3 / 4 5.
STROKES = ["01540", "215", "013245", "0132354", "02315", "102354", "104532", "014", "01540231", "320154"]


def draw(digit: int, random: np.random.Generator) -> Array:
    """A noisy picture of a digit, slanted, moved and shaken at random."""
    grid = np.array([(x, y) for y in (-5, 0, 5) for x in (-3, 3)]) + random.normal(0, 0.5, (6, 2))
    grid = grid @ (np.eye(2) + random.normal(0, 0.1, (2, 2))) + random.normal((SIZE - 1) / 2, 0.7, 2)
    points = (grid[:, 0] + 1j * grid[:, 1])[[int(point) for point in STROKES[digit]]]
    pixels = (np.arange(SIZE) + 1j * np.arange(SIZE)[:, None])[..., None] - points[:-1]
    lines = np.diff(points)
    distance = np.abs(pixels - lines * (pixels / lines).real.clip(0, 1)).min(axis=-1)
    picture: Array = (1.4 - distance).clip(0, 1) + random.normal(0, 0.1, (SIZE, SIZE))
    return picture


def make_pictures(labels: Array, random: np.random.Generator) -> Array:
    return np.array([[draw(label, random)] for label in labels], np.float32)


def gradients(weights: Weights, images: Array, labels: Array) -> Weights:
    """Of the mean cross-entropy."""
    windows = sliding_window_view(images[:, 0], (WINDOW, WINDOW), axis=(1, 2))[:, ::STRIDE, ::STRIDE]
    patches = windows.reshape(len(images), -1, WINDOW * WINDOW)
    maps = np.maximum(weights["filters"].reshape(CHANNELS, -1) @ patches.mT + weights["filter_bias"][:, None], 0)
    features = maps.reshape(len(images), FEATURES)
    hidden = np.tanh(features @ weights["hidden"] + weights["hidden_bias"])
    scores = hidden @ weights["output"] + weights["output_bias"]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))

    d_scores = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10, dtype=np.float32)[labels]) / len(images)
    d_hidden = d_scores @ weights["output"].T * (1 - hidden**2)
    d_maps = (d_hidden @ weights["hidden"].T).reshape(maps.shape) * (maps > 0)
    return {
        "filters": (d_maps @ patches).sum(axis=0).reshape(weights["filters"].shape),
        "filter_bias": d_maps.sum(axis=(0, 2)),
        "hidden": features.T @ d_hidden,
        "hidden_bias": d_hidden.sum(axis=0),
        "output": hidden.T @ d_scores,
        "output_bias": d_scores.sum(axis=0),
    }


def train(random: np.random.Generator) -> Weights:
    labels = random.integers(0, 10, TRAINING_PICTURES)
    images = make_pictures(labels, random)
    initial = {
        "filters": random.normal(0, 1 / WINDOW, (CHANNELS, 1, WINDOW, WINDOW)),
        "filter_bias": np.zeros(CHANNELS),
        "hidden": random.normal(0, FEATURES**-0.5, (FEATURES, HIDDEN)),
        "hidden_bias": np.zeros(HIDDEN),
        "output": random.normal(0, HIDDEN**-0.5, (HIDDEN, 10)),
        "output_bias": np.zeros(10),
    }
    weights: Weights = {name: values.astype(np.float32) for name, values in initial.items()}
    momentum = {name: np.zeros_like(values) for name, values in weights.items()}
    for step in range(STEPS):
        batch = random.integers(0, TRAINING_PICTURES, BATCH)
        for name, gradient in gradients(weights, images[batch], labels[batch]).items():
            momentum[name] = 0.9 * momentum[name] + gradient
            weights[name] -= 0.08 * (1 - step / STEPS) * momentum[name]
    return weights


def to_onnx(weights: Weights) -> onnx.ModelProto:
    nodes = [
        helper.make_node("Conv", ["images", "filters", "filter_bias"], ["edges"], "conv", strides=[STRIDE, STRIDE]),
        helper.make_node("Relu", ["edges"], ["maps"], "relu"),
        helper.make_node("Flatten", ["maps"], ["features"], "flatten"),
        helper.make_node("Gemm", ["features", "hidden", "hidden_bias"], ["mixed"], "dense1"),
        helper.make_node("Tanh", ["mixed"], ["squashed"], "tanh"),
        helper.make_node("Gemm", ["squashed", "output", "output_bias"], ["scores"], "dense2"),
        helper.make_node("Softmax", ["scores"], ["probabilities"], "softmax"),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["batch", 1, SIZE, SIZE])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    random = np.random.default_rng(0)
    onnx.save(to_onnx(train(random)), folder / "model.onnx")
    labels = random.integers(0, 10, TEST_PICTURES)
    np.save(folder / "images.npy", make_pictures(labels, random))
    np.save(folder / "labels.npy", labels)


if __name__ == "__main__":
    main()
