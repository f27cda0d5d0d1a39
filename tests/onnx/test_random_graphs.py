"""Seeded random graphs of views, broadcasts, windows, reductions and contractions, against ONNX Runtime.

They test fusion, layouts and schedules in combinations that no one wrote down. ISORUN_SEEDS=FIRST:END picks the seeds.
"""

import math
import os

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33]
MOST_ELEMENTS = 60_000


class Graph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.symbolic = seed % 2 == 1
        self.nodes, self.weights, self.ports, self.inputs = [], [], [], {}
        self.shapes = {}
        self.input([self.pick(SIZES[:3]), *(self.pick(SIZES) for _ in range(self.pick([1, 2, 3, 3, 3])))])

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def input(self, shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.random.standard_normal(shape).astype(np.float32)
        declared = [f"{name}_{d}" if self.symbolic and self.pick([0, 1]) else n for d, n in enumerate(shape)]
        self.ports.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, declared))
        self.shapes[name] = list(shape)
        return name

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def ints(self, values):
        return self.constant(np.array(values, np.int64))

    def operand(self, shape, terms=1):
        if self.pick([0, 0, 0, 1]):
            return self.add("Mul", [self.input(shape), self.constant(np.float32(terms**-0.5))], shape)
        return self.constant(np.asarray(self.random.standard_normal(shape) * terms**-0.5, np.float32))

    def add(self, op, operands, shape, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, operands, [name], **attributes))
        self.shapes[name] = list(shape)
        return name

    def unary(self, x, shape):
        return self.add(self.pick(["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf"]), [x], shape)

    def binary(self, x, shape):
        def fits(other):
            return len(other) <= len(shape) and all(a in (1, b) for a, b in zip(other[::-1], shape[::-1], strict=False))

        other = self.pick([name for name, s in self.shapes.items() if fits(s)])
        if self.pick([0, 1]):
            other = self.operand([self.pick([1, n]) for n in shape[self.pick(range(len(shape))) :]])
        return self.add(self.pick(["Add", "Sub", "Mul", "Max"]), self.pick([[x, other], [other, x]]), shape)

    def transpose(self, x, shape):
        order = self.random.permutation(len(shape)).tolist()
        return self.add("Transpose", [x], [shape[d] for d in order], perm=order)

    def reshape(self, x, shape):
        rest, target = math.prod(shape), []
        for _ in range(self.pick([0, 1, 2, 3, 3])):
            target.append(self.pick([n for n in range(1, 40) if rest % n == 0]))
            rest //= target[-1]
        place = self.pick(range(len(target) + 1))
        return self.add(
            "Reshape", [x, self.ints([*target[:place], -1, *target[place:]])], [*target[:place], rest, *target[place:]]
        )

    def slice(self, x, shape):
        d, step = self.pick(range(len(shape))), self.pick([1, 1, 2, -1])
        start, end = self.pick(range(shape[d])), 1000_000 * step
        shape[d] = len(range(shape[d])[start:end:step])
        return self.add("Slice", [x, *(self.ints([n]) for n in (start, end, d, step))], shape)

    def pad(self, x, shape):
        pads = [self.pick([0, 0, 1, 2]) for _ in 2 * shape]
        padded = [n + pads[d] + pads[d + len(shape)] for d, n in enumerate(shape)]
        fill = self.constant(np.float32(self.pick([0, 1.5])))
        return self.add("Pad", [x, self.ints(pads), fill], padded, mode=self.pick(["constant", "constant", "edge"]))

    def concat(self, x, shape):
        d = self.pick(range(len(shape)))
        alike = [
            name
            for name, s in self.shapes.items()
            if len(s) == len(shape) and s[:d] + s[d + 1 :] == shape[:d] + shape[d + 1 :]
        ]
        parts = [x, *(self.pick(alike) for _ in range(self.pick([1, 1, 2, 9])))]
        shape[d] = sum(self.shapes[part][d] for part in parts)
        return self.add("Concat", parts, shape, axis=d)

    def gather(self, x, shape):
        d = self.pick(range(len(shape)))
        places = self.random.integers(-shape[d], shape[d], self.pick(SIZES))
        shape[d] = len(places)
        return self.add("Gather", [x, self.ints(places)], shape, axis=d)

    def reduce(self, x, shape):
        axes = [d for d in range(len(shape)) if self.pick([0, 1])] or [len(shape) - 1]
        kept = [1 if d in axes else n for d, n in enumerate(shape)]
        reduced = self.add(self.pick(["ReduceMean", "ReduceMax"]), [x, self.ints(axes)], kept)
        return self.add("Sub", [x, reduced], shape) if self.pick([0, 1]) else reduced

    def softmax(self, x, shape):
        return self.add("Softmax", [x], shape, axis=self.pick(range(len(shape))))

    def matmul(self, x, shape):
        if len(shape) < 2:
            return x
        batch, n = self.pick([[], shape[:-2]]), self.pick([*SIZES, 70])
        if self.pick([0, 0, 1]):
            return self.add("MatMul", [self.operand([*batch, n, shape[-2]], shape[-2]), x], [*shape[:-2], n, shape[-1]])
        return self.add("MatMul", [x, self.operand([*batch, shape[-1], n], shape[-1])], [*shape[:-1], n])

    def window(self, x, shape):
        if len(shape) not in (3, 4):
            return x
        kernel = [min(self.pick([1, 2, 3, 3, 5]), n) for n in shape[2:]]
        strides = [self.pick([1, 1, 2]) for _ in kernel]
        pads = [self.pick([0, k // 2]) for k in kernel]
        sizes = [(n + 2 * p - k) // s + 1 for n, p, k, s in zip(shape[2:], pads, kernel, strides, strict=True)]
        window = {"kernel_shape": kernel, "strides": strides, "pads": 2 * pads}
        if self.pick([0, 0, 1]):
            return self.add(self.pick(["MaxPool", "AveragePool"]), [x], [*shape[:2], *sizes], **window)
        groups = self.pick([1, 1, shape[1], self.pick([g for g in (1, 2, 3, 4) if shape[1] % g == 0])])
        channels = groups * self.pick(SIZES if groups < 5 else [1, 1, 2])
        weights = self.operand([channels, shape[1] // groups, *kernel], shape[1] // groups * math.prod(kernel))
        operands = [x, weights, self.operand([channels])]
        return self.add("Conv", operands, [shape[0], channels, *sizes], group=groups, **window)

    def model(self):
        steps = [self.unary, self.binary, self.binary, self.transpose, self.reshape, self.slice, self.pad, self.concat]
        steps += [self.gather, self.reduce, self.softmax, self.matmul, self.window, self.window]
        made = [self.unary("x0", self.shapes["x0"])]
        for _ in range(self.pick(range(3, 14))):
            x = self.pick([made[-1], made[-1], self.pick(made)])
            result = self.pick(steps)(x, list(self.shapes[x]))
            if math.prod(self.shapes[result]) <= MOST_ELEMENTS:
                made.append(result)
        return self.finish(sorted({made[-1], self.pick(made)}))

    def finish(self, names):
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        graph = helper.make_graph(self.nodes, "random", self.ports, outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("ISORUN_SEEDS", "0:60").split(":"))))
def test_random_graph_agrees_with_onnxruntime(isorun, seed):
    graph = Graph(seed)
    isorun.agrees_with_onnxruntime(graph.model(), graph.inputs)


@pytest.mark.parametrize("device", ["cpu", "sim:sm_90"])
def test_attention_over_sibling_projections(isorun, device):
    graph = Graph(0)
    x = graph.input([2, 9, 24])

    def project(order):
        y = graph.add("MatMul", [x, graph.constant(graph.random.standard_normal((24, 16), np.float32) / 5)], [])
        y = graph.add("Add", [y, graph.constant(graph.random.standard_normal(16, np.float32))], [])
        return graph.add("Transpose", [graph.add("Reshape", [y, graph.ints([2, 9, 2, 8])], [])], [], perm=order)

    scores = graph.add("MatMul", [project([0, 2, 1, 3]), project([0, 2, 3, 1])], [])
    model = graph.finish([graph.add("MatMul", [graph.add("Softmax", [scores], []), project([0, 2, 1, 3])], [])])
    expected = ReferenceEvaluator(model).run(None, graph.inputs)[0]
    np.testing.assert_allclose(isorun.run(model, graph.inputs, device=device)[0], expected, rtol=1e-4, atol=1e-5)
