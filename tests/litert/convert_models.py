"""Converts whole networks with TensorFlow: `convert_models.py FOLDER` writes FOLDER/NAME_{f32,int8}/model.tflite.

The weights are seeded, not trained.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

VOCABULARY, LENGTH, WIDTH, HEADS, LAYERS = 4096, 128, 256, 4, 4


def mobilenet(application, random):
    model = application(input_shape=(224, 224, 3), weights=None, classifier_activation=None)
    samples = random.uniform(-1, 1, (4, 1, 224, 224, 3)).astype(np.float32)
    # With the initial statistics, activations would fade to nothing within a few layers.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(samples[:, 0], training=True)
    return model, samples


def bert(random):
    tokens = keras.Input((LENGTH,), batch_size=1, dtype="int32")
    places = random.normal(0, 0.05, (LENGTH, WIDTH)).astype(np.float32)
    x = keras.layers.LayerNormalization()(keras.layers.Embedding(VOCABULARY, WIDTH)(tokens) + places)
    for _ in range(LAYERS):
        x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(x, x))
        hidden = keras.layers.Dense(4 * WIDTH, activation="gelu")(x)
        x = keras.layers.LayerNormalization()(x + keras.layers.Dense(WIDTH)(hidden))
    return keras.Model(tokens, x), random.integers(0, VOCABULARY, (4, 1, LENGTH), np.int32)


NETWORKS = {
    "mobilenet_v1": lambda random: mobilenet(keras.applications.MobileNet, random),
    "mobilenet_v2": lambda random: mobilenet(keras.applications.MobileNetV2, random),
    "mobilenet_v3_small": lambda random: mobilenet(
        lambda **settings: keras.applications.MobileNetV3Small(include_preprocessing=False, **settings), random
    ),
    "bert_small": bert,
}


def convert(model, samples, precision):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if precision == "int8":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([sample] for sample in samples)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    return converter.convert()


def main():
    for name, build in NETWORKS.items():
        keras.utils.set_random_seed(1)
        model, samples = build(np.random.default_rng(1))
        for precision in ("f32", "int8"):
            folder = Path(sys.argv[1]) / f"{name}_{precision}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "model.tflite").write_bytes(convert(model, samples, precision))
            np.save(folder / "input.npy", samples[0])


if __name__ == "__main__":
    main()
