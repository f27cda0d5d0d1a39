"""Models of one node, checked against ONNX Runtime with fixed sizes and settings, and again with open ones."""

import numpy as np
import pytest
from draws import RANDOM
from onnx import helper, numpy_helper


class Setting:
    """An input that holds sizes, axes or weights: a constant in the fixed form, a run-time input in the open one."""

    def __init__(self, values, dtype=np.int64):
        self.array = np.asarray(values, dtype)


def f(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def i(low, high, *shape, dtype=np.int64):
    return RANDOM.integers(low, high, shape).astype(dtype)


def weights(*shape):
    return Setting(f(*shape) / 2, np.float32)


def reals(*values):
    return Setting(values, np.float32)


def case(name, op, *inputs, opset=21, outputs=1, **attributes):
    """`op` may start with its domain. `outputs` is a count, or says for each output whether it is wanted."""
    wanted = [True] * outputs if isinstance(outputs, int) else outputs
    return pytest.param((op, inputs, opset, wanted, attributes), id=f"{op.rpartition('.')[2]}-{name}")


def each_form(cases):
    """Gives a test each of `cases` as `node`, in each `form`."""
    by_node = pytest.mark.parametrize("node", cases)
    return lambda test: pytest.mark.parametrize("form", ["fixed", "open"])(by_node(test))


def model_of(node, form):
    """The model of a case, and its inputs."""
    full_name, operands, opset, wanted, attributes = node
    domain, _, op = full_name.rpartition(".")
    names = ["" if operand is None else f"x{n}" for n, operand in enumerate(operands)]
    declared, constants, inputs = [], [], {}
    for name, operand in zip(names, operands, strict=True):
        if operand is None:
            continue
        is_setting = isinstance(operand, Setting)
        array = operand.array if is_setting else operand
        if is_setting and form == "fixed":
            constants.append(numpy_helper.from_array(array, name))
            continue
        # The number of coordinates in GatherND's indices decides a rank, which these models do not declare.
        is_open = form == "open" and not is_setting and (op, name) != ("GatherND", "x1")
        shape = [None] * array.ndim if is_open else array.shape
        declared.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
        inputs[name] = array
    results = [f"y{n}" if is_wanted else "" for n, is_wanted in enumerate(wanted)]
    outputs = [helper.make_empty_tensor_value_info(name) for name in results if name]
    nodes = [helper.make_node(op, names, results, domain=domain, **attributes)]
    versions = {"": opset, "com.microsoft": 1, "ai.onnx.ml": 3}
    opsets = [helper.make_opsetid(name, versions[name]) for name in sorted({"", domain})]
    graph = helper.make_graph(nodes, op, declared, outputs, constants)
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), inputs
