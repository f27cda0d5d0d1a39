"""Runs a few nodes in a session, beside ONNX Runtime."""

import itertools
import os

import numpy as np
import onnx
import onnxruntime
from draws import RANDOM
from onnx import helper, numpy_helper

import isorun as package

DEVICE = os.environ.get("ISORUN_DEVICE", "cpu")


def noise(*shape, dtype=np.float32):
    normal = RANDOM.standard_normal(shape)
    return (normal if np.dtype(dtype).kind == "f" else (normal * 40).astype(int)).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def model_of(nodes, feed, constants, is_open):
    """`is_open` may also list the axes that are open."""

    def declare(name, value):
        opened = range(value.ndim) if is_open is True else is_open or ()
        shape = [f"{name}{d}" if d in opened and name[0] == "x" else n for d, n in enumerate(value.shape)]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)

    graph = helper.make_graph(
        nodes,
        "g",
        list(itertools.starmap(declare, feed.items())),
        [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def nodes_of(text):
    return list(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node)


def fixed_model(text, x, constants):
    return onnx.load_from_string(model_of(nodes_of(text), {"x": x}, constants, False))


def check(text, feeds, is_open=False, expected=None, tolerance=0, options=None, **constants):
    """Runs nodes, given as text or as such, on each feed. Inputs whose names start with x may be open."""
    nodes = nodes_of(text) if isinstance(text, str) else text
    plain = onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    plain.intra_op_num_threads = 1
    plain.log_severity_level = 3
    sessions = {}
    for feed in feeds:
        model = model_of(nodes, feed, constants, is_open)
        if model not in sessions:
            sessions[model] = package.InferenceSession(model, **(options or {"device": DEVICE, "cache": False}))
        wanted = expected(**feed) if expected else onnxruntime.InferenceSession(model, plain).run(None, feed)
        for got, want in zip(sessions[model].run(None, feed), wanted, strict=True):
            message = str({name: value.shape for name, value in feed.items()})
            if tolerance:
                np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=message, strict=True)
            else:
                np.testing.assert_array_equal(got, want, message, strict=True)
