"""Writes cases for `isorun check` that hold what TensorFlow exports and computes.

python tests/stablehlo/tensorflow_cases.py FOLDER
"""

import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from case_folder import write_case
from keras import layers

import isorun


def image_model():
    image = keras.Input((16, 16, 3), name="image")
    x = layers.MaxPool2D()(layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(8, 3, padding="same")(image))))
    x = layers.Reshape((64, 8))(x + layers.DepthwiseConv2D(3, padding="same")(x))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    return keras.Model(image, layers.Dense(10, activation="softmax")(layers.GlobalAveragePooling1D()(x)))


def select_rows(table, rows):
    chosen = tf.gather(table, rows)
    return tf.math.erf(chosen), tf.argmax(chosen, 1), tf.math.top_k(chosen, 2).values, tf.cumsum(chosen)


def factor(matrix):
    return tf.linalg.inv(matrix), tf.abs(tf.linalg.qr(matrix).r), tf.linalg.eigvalsh(matrix + tf.transpose(matrix))


def main(folder):
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    model, images = image_model(), random.standard_normal((2, 16, 16, 3), np.float32)
    runs = [([images], [model(images)])]
    write_case(folder / "keras", "model.mlir", isorun.from_tensorflow(model, [images]), runs)
    with tempfile.TemporaryDirectory() as saved:
        model.export(saved, verbose=False)
        write_case(folder / "saved_model", "model.mlir", isorun.from_tensorflow(saved, [images]), runs)
    inputs = [random.standard_normal((6, 5), np.float32), np.int32([4, 0, 4])]
    text = isorun.from_tensorflow(select_rows, inputs)
    write_case(folder / "function", "model.mlir", text, [(inputs, select_rows(*inputs))])
    inputs = [random.standard_normal((5, 5), np.float32)]
    write_case(folder / "factors", "model.mlir", isorun.from_tensorflow(factor, inputs), [(inputs, factor(*inputs))])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
