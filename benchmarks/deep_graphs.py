"""Graphs of any depth or width whose sizes are open, each a pattern that exporters write again and again."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

END = 2**63 - 1


class Graph:
    """Builds a model node by node. A list or array where a name belongs becomes a constant."""

    def __init__(self, seed: int = 0) -> None:
        self.proto = onnx.GraphProto(name="graph")
        self.random = np.random.default_rng(seed)
        self.nodes = self.proto.node
        self.names = 0

    def name(self) -> str:
        self.names += 1
        return f"v{self.names}"

    def input(self, *shape: int | str, element: int = TensorProto.FLOAT) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name := self.name(), element, shape))
        return name

    def operand(self, value: object) -> str:
        if isinstance(value, str):
            return value
        self.proto.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name := self.name()))
        return name

    def __call__(self, operator: str, *inputs: object, **attributes: Any) -> str:
        operands = [self.operand(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, operands, [name := self.name()], **attributes))
        return name

    def subgraph(self, build: Callable[[], Sequence[str]], inputs: Sequence[str] = ()) -> onnx.GraphProto:
        graph = onnx.GraphProto(name=self.name(), input=map(helper.make_empty_tensor_value_info, inputs))
        outer, self.nodes = self.nodes, graph.node
        graph.output.extend(map(helper.make_empty_tensor_value_info, build()))
        self.nodes = outer
        return graph

    def size(self, x: str, axis: int) -> str:
        return self("Gather", self("Shape", x), [axis])

    def weight(self, *shape: int) -> str:
        return self.operand(self.random.normal(0, 0.3, shape).astype(np.float32))

    def model(self, result: str) -> onnx.ModelProto:
        self.proto.output.append(helper.make_empty_tensor_value_info(result))
        domains = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(self.proto, opset_imports=domains, ir_version=10)


# Each step takes and gives an f32 tensor of shape [batch, length, 8].


def roll(g: Graph, x: str) -> str:
    shift = [int(g.random.integers(1, 4))]
    return g("Concat", g("Slice", x, shift, [END], [1]), g("Slice", x, [0], shift, [1]), axis=1)


def shuffle(g: Graph, x: str) -> str:
    shape = [[2, -1, 4], [-1, 4, 2], [4, 2, -1]][g.random.integers(3)]
    return g("Reshape", g("Transpose", g("Reshape", x, shape), perm=[2, 0, 1]), g("Shape", x))


def pad_to_multiple(g: Graph, x: str) -> str:
    multiple = [int(g.random.integers(2, 8))]
    missing = g("Mod", g("Sub", multiple, g("Mod", g.size(x, 1), multiple)), multiple)
    return g("Relu", g("Pad", x, g("Concat", [0, 0, 0, 0], missing, [0], axis=0)))


def halve_and_double(g: Graph, x: str) -> str:
    rows = g("Transpose", x, perm=[0, 2, 1])
    half = g("Conv", rows, g.weight(8, 8, 3), pads=[1, 1], strides=[2])
    return g("Transpose", g("Resize", half, "", np.array([1, 1, 2], np.float32)), perm=[0, 2, 1])


def crop_to_other(g: Graph, x: str) -> str:
    other = g.input("batch", g.name(), 8)
    common = g("Min", g.size(x, 1), g.size(other, 1))
    return g("Add", g("Slice", x, [0], common, [1]), g("Slice", other, [0], common, [1]))


def squeeze_if_single(g: Graph, x: str) -> str:
    """PyTorch's x.squeeze(1), whose result has one of two ranks."""
    squeezed = g.subgraph(lambda: [g("Squeeze", x, [1])])
    kept = g.subgraph(lambda: [g("Identity", x)])
    either = g("If", g("Equal", g.size(x, 1), [1]), then_branch=squeezed, else_branch=kept)
    return g("Reshape", g("Tanh", either), g("Shape", x))


def attend_to_past(g: Graph, x: str) -> str:
    batch, length = g.size(x, 0), g.size(x, 1)
    heads = g("Reshape", g("MatMul", x, g.weight(8, 8)), g("Concat", batch, length, [-1, 4], axis=0))
    query = g("Transpose", heads, perm=[0, 2, 1, 3])
    keys = g("Concat", g.input("batch", 2, "past", 4), query, axis=2)
    scores = g("Softmax", g("MatMul", query, g("Transpose", keys, perm=[0, 1, 3, 2])))
    mixed = g("Transpose", g("MatMul", scores, keys), perm=[0, 2, 1, 3])
    return g("Tanh", g("Add", x, g("Reshape", mixed, g("Concat", batch, length, [-1], axis=0))))


def append(g: Graph, x: str) -> str:
    return g("Concat", x, g.input("batch", g.name(), 8), axis=1)


def broadcast(g: Graph, x: str) -> str:
    return g("Add", x, g.input(g.name(), 1, 8))


STEPS = [
    roll,
    shuffle,
    pad_to_multiple,
    halve_and_double,
    crop_to_other,
    squeeze_if_single,
    attend_to_past,
    append,
    broadcast,
]


def chain(steps: Sequence[Callable[[Graph, str], str]], depth: int, seed: int = 0) -> onnx.ModelProto:
    """Goes through `steps` again and again, each time in another order."""
    g = Graph(seed)
    x = g.input("batch", "length", 8)
    for _ in range(depth // len(steps)):
        for place in g.random.permutation(len(steps)):
            x = steps[place](g, x)
    return g.model(x)


def reshapes_and_transposes(depth: int, first: int | str = "batch") -> onnx.ModelProto:
    g = Graph()
    x = g.input(first, 6, 35)
    for step in range(depth):
        x = g("Transpose", g("Reshape", x, [[-1, 10, 21], [14, -1, 15]][step % 2]), perm=[2, 0, 1])
    return g.model(x)


def fixed_reshapes_and_transposes(depth: int) -> onnx.ModelProto:
    return reshapes_and_transposes(depth, 2)


def nested_loops(depth: int) -> onnx.ModelProto:
    g = Graph()
    trips = g.input(element=TensorProto.INT64)

    def loop(x: str, remaining: int) -> str:
        if remaining == 0:
            return g("Concat", x, g("Tanh", g("Slice", x, [0], [1])), axis=0)
        count, going, value = g.name(), g.name(), g.name()
        body = g.subgraph(lambda: [g("Identity", going), loop(value, remaining - 1)], [count, going, value])
        body.input[0].CopyFrom(helper.make_tensor_value_info(count, TensorProto.INT64, []))
        body.input[1].CopyFrom(helper.make_tensor_value_info(going, TensorProto.BOOL, []))
        body.input[2].CopyFrom(helper.make_tensor_value_info(value, TensorProto.FLOAT, [None, 8]))
        return g("Loop", trips, "", x, body=body)

    return g.model(loop(g.input("batch", 8), depth))


def sum_of_inputs(width: int) -> onnx.ModelProto:
    g = Graph()
    return g.model(g("Sum", *[g.input(g.name(), g.name()) for _ in range(width)]))


def squeezed_inputs(width: int) -> onnx.ModelProto:
    g = Graph()
    columns = [g("Reshape", squeeze_if_single(g, g.input("batch", g.name(), 8)), [-1]) for _ in range(width)]
    return g.model(g("Concat", *columns, axis=0))


def one_hot_columns(width: int) -> onnx.ModelProto:
    """A table as skl2onnx writes it, with an input for each column."""
    g = Graph()
    columns = []
    for _ in range(width):
        categories = np.sort(g.random.choice(100, g.random.integers(2, 6), replace=False)).tolist()
        column = g.input("", 1, element=TensorProto.INT64)
        encoded = g("OneHotEncoder", column, domain="ai.onnx.ml", cats_int64s=categories)
        columns.append(g("Reshape", encoded, [-1, len(categories)]))
    return g.model(g("Concat", *columns, axis=1))


PATTERNS: dict[str, Callable[[int], onnx.ModelProto]] = {
    **{step.__name__: lambda depth, step=step: chain([step], depth) for step in STEPS},
    **{
        build.__name__: build
        for build in (
            reshapes_and_transposes,
            fixed_reshapes_and_transposes,
            nested_loops,
            sum_of_inputs,
            squeezed_inputs,
            one_hot_columns,
        )
    },
}
