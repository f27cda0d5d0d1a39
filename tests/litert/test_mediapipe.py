"""MediaPipe's custom operators. LiteRT's interpreter lacks them, so each is compared with NumPy."""

import numpy as np
from flatbuffers import flexbuffers
from litert_cases import Data
from litert_models import Graph, Node, describe, given, result, serialize
from numpy.testing import assert_allclose

import isorun

SAME, VALID = 1, 2


def run(*nodes, outputs=None):
    graph = Graph(list(nodes), outputs=outputs)
    session = isorun.InferenceSession(serialize(describe(graph)))
    return session.run(None, {port.name: x.values for port, x in zip(session.get_inputs(), graph.inputs, strict=True)})


def fields(*values):
    return np.int32(values).tobytes()


def test_transposed_convolution_with_a_bias():
    data = Data()
    x, weights, bias = data("float32", 1, 4, 5, 2), data.floats(3, 4, 3, 2), data.floats(3)
    whole = np.zeros((1, 10, 7, 3), np.float32) + bias.values
    for row, column in np.ndindex(4, 3):
        whole[:, row : row + 7 : 2, column : column + 5] += x.values @ weights.values[:, row, column].T
    for padding, expected in (VALID, whole), (SAME, whole[:, 1:-1, 1:-1]):
        (y,) = run(Node("Convolution2DTransposeBias", [x, weights, bias], [result()], fields(padding, 1, 2)))
        assert_allclose(y, expected, atol=1e-5, strict=True)


def test_pooling_and_unpooling():
    x, peaks, places, spread = Data()("float32", 2, 4, 6, 3), result(), result(), result()
    options = fields(SAME, 3, 2, 3, 2, 0)
    pooling = Node("MaxPoolingWithArgmax2D", [x], [peaks, places], options)
    got = run(pooling, Node("MaxUnpooling2D", [peaks, places], [spread], options), outputs=[peaks, places, spread])
    windows = x.values.reshape(2, 2, 2, 2, 3, 3).swapaxes(2, 3).reshape(2, 2, 2, 6, 3)
    assert_allclose(got[0], windows.max(3))
    assert_allclose(got[1], windows.argmax(3) + 0.1, rtol=1e-6)
    assert_allclose(got[2], x.values * (x.values == windows.max(3).repeat(2, 1).repeat(3, 2)))


def test_the_crop_around_landmarks_has_them_on_its_border():
    # The corners of a rectangle of 10 by 5 that is tilted, and a landmark that is not among those chosen.
    landmarks = given(np.float32([[[1, 1, 7], [9, 7, 7], [6, 11, 7], [-2, 5, 7], [50, 50, 7]]]))
    settings = {"subset_idxs": [0, 1, 2, 3], "left_rotation_idx": 0, "right_rotation_idx": 1}
    settings |= {"target_rotation_radians": 0.0, "output_height": 4, "output_width": 16}
    matrix, corners = result(), given(np.float32([[[0, 0, 7], [16, 0, 7], [16, 4, 7], [0, 4, 7]]]))
    finding = Node("Landmarks2TransformMatrix", [landmarks], [matrix], flexbuffers.Dumps(settings))
    (y,) = run(finding, Node("TransformLandmarks", [corners, matrix], [result()]))
    assert_allclose(y, landmarks.values[:, :4], atol=1e-5, strict=True)


def test_sampling_an_image_through_a_matrix():
    # Bilinear sampling of a plane is exact.
    rows, columns = np.indices((6, 8))
    image = given(np.float32(3 * rows + columns + 1)[None, ..., None])
    matrix = np.eye(4, dtype=np.float32)
    matrix[:2] = [[0.9, 0.3, 0, 1.3], [-0.4, 1.1, 0, 0.62]]
    options = flexbuffers.Dumps({"mode": "bilinear", "output_height": 5, "output_width": 7})
    (got,) = run(Node("TransformTensorBilinear", [image, given(matrix[None])], [result()], options))
    rows, columns = np.indices((5, 7)) + 0.5
    x, y = (a * columns + b * rows + c - 0.5 for a, b, _, c in matrix[:2])
    assert_allclose(got[0, ..., 0], (3 * y + x + 1) * ((x >= 0) & (x <= 7) & (y >= 0) & (y <= 5)), atol=1e-5)
