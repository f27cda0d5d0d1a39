"""Operators that read or write images at computed positions."""

import numpy as np
from onnx.reference import ReferenceEvaluator
from operator_cases import Setting, case, each_form, f, model_of, weights

REGIONS = np.float32([[0, 0, 9, 7], [2.2, 1.4, 5.1, 9.9], [-4, -3, 3.3, 2.1], [6, 5, 16, 14]])
IMAGES = np.int64([1, 0, 1, 0])

CASES = [
    *[
        case(f"{mode}_{outside}", "GridSample", f(2, 2, 4, 5), f(2, 3, 6, 2), mode=mode, padding_mode=outside, **more)
        for mode, outside, more in [
            ("linear", "reflection", {}),
            ("linear", "border", {"align_corners": 1}),
            ("nearest", "reflection", {"align_corners": 1}),
            ("nearest", "zeros", {}),
            ("cubic", "zeros", {}),
            ("cubic", "reflection", {}),
        ]
    ],
    case("volume", "GridSample", f(1, 2, 3, 4, 5), f(1, 2, 3, 2, 3)),
    case("volume", "AffineGrid", f(2, 3, 4), Setting([2, 1, 3, 4, 5]), align_corners=1),
    case("adaptive", "RoiAlign", f(2, 3, 8, 10), REGIONS, IMAGES, output_height=2, output_width=3),
    case("old_and_scaled", "RoiAlign", f(2, 3, 8, 10), REGIONS, IMAGES, opset=10, spatial_scale=0.5, sampling_ratio=2),
    case("plain", "MaxRoiPool", f(2, 3, 8, 10), np.float32(np.c_[IMAGES, REGIONS]), pooled_shape=[2, 3]),
    case("strided", "Col2Im", f(2, 12, 12), Setting([6, 6]), Setting([2, 3]), strides=[2, 1], pads=[1, 0, 0, 0]),
    case("plain", "MaxUnpool", f(1, 2, 2), np.int64([[[1, 2, 4, 7]]]).reshape(1, 2, 2), kernel_shape=[2], strides=[2]),
]


@each_form(CASES)
def test_operator_agrees_with_onnxruntime(isorun, node, form):
    isorun.agrees_with_onnxruntime(*model_of(node, form))


DEFORMED = [f(1, 4, 5, 4), weights(2, 2, 2, 2), f(1, 16, 3, 3), weights(2), f(1, 8, 3, 3)]


@each_form([case("grouped", "DeformConv", *DEFORMED, group=2, offset_group=2, dilations=[2, 1])])
def test_operator_agrees_with_the_reference(isorun, node, form):
    model, inputs = model_of(node, form)
    isorun.gives(model, inputs, *ReferenceEvaluator(model).run(None, inputs))


def test_far_points_read_the_edge(isorun):
    model = """g (float[1,1,1,2] x, float[1,1,2,2] grid) => (float[1,1,1,2] y) {
        y = GridSample<padding_mode = "border">(x, grid)
    }"""
    inputs = {"x": np.float32([[[[3, 4]]]]), "grid": np.float32([[[[-1e30, 0], [1e30, 1e12]]]])}
    isorun.gives(model, inputs, np.float32([[[[3, 4]]]]))
