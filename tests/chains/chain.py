"""A few exact operators in a row, which become one kernel, with NumPy's value for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

INTEGERS = [np.dtype(name) for name in ("i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1")]
FLOATS = [np.dtype(name) for name in ("f8", "f4", "f2")]
# With and without a masked remainder, and with rows for a thread, a subgroup and a whole group.
SHAPES = [(96, 7), (1, 672), (16, 64), (5, 131)]


@dataclass(eq=False)
class Value:
    """A step's result. Without an operator it is an input, or a constant if its rank is below 2."""

    data: np.ndarray
    operator: str = ""
    operands: Sequence["Value"] = ()
    attributes: dict[str, object] | None = None

    def ancestry(self) -> list["Value"]:
        """This value and all that it is made from, each after its operands."""
        return list(dict.fromkeys([*(value for operand in self.operands for value in operand.ancestry()), self]))

    def model(self) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        """The model that computes this value, and its inputs."""
        names = {value: f"v{number}" for number, value in enumerate(self.ancestry())}
        nodes, constants, feed = [], [], {}
        for value, name in names.items():
            if value.operator:
                operands = [names[operand] for operand in value.operands]
                nodes.append(helper.make_node(value.operator, operands, [name], **value.attributes or {}))
            elif value.data.ndim < 2:
                constants.append(numpy_helper.from_array(value.data, name))
            else:
                feed[name] = value.data
        # With fixed sizes, what comes of a Shape would be worked out by the compiler.
        sizes = ["rows", "columns"] if any(node.op_type == "Shape" for node in nodes) else None
        inputs = [helper.make_tensor_value_info(name, onnx_type(x.dtype), sizes or x.shape) for name, x in feed.items()]
        output = helper.make_tensor_value_info(names[self], onnx_type(self.data.dtype), None)
        graph = helper.make_graph(nodes, "chain", inputs, [output], constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), feed

    def shorter(self) -> Iterator["Value"]:
        """Each earlier step alone, then this chain with one step's result given as an input."""
        earlier = [value for value in self.ancestry()[:-1] if value.operator]
        yield from earlier
        for given in reversed(earlier):
            copies = {given: Value(given.data)}
            for value in self.ancestry():
                copies.setdefault(value, replace(value, operands=[copies[x] for x in value.operands]))
            yield copies[self]


def onnx_type(kind: np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(kind)


def truncated_remainder(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.fmod(a, np.where(b == -1, 1, b).astype(b.dtype))


def truncated_quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a - truncated_remainder(a, b)) // b


def saturated(x: np.ndarray, kind: np.dtype) -> np.ndarray:
    limits, x = np.iinfo(kind), np.nan_to_num(x.astype("f8"))
    too_high = x >= float(limits.max + 1)
    return np.where(too_high, kind.type(limits.max), np.where(too_high, 0, np.maximum(x, limits.min)).astype(kind))


def converted(x: np.ndarray, kind: np.dtype) -> np.ndarray:
    if x.dtype.kind != "f" or kind.kind not in "iu":
        return x.astype(kind)
    if kind == np.uint64:
        return np.where(x < 0, saturated(x, np.dtype("i8")).astype(kind), saturated(x, kind))
    return saturated(x, np.dtype("i4" if kind.itemsize < 4 or kind == np.int32 else "i8")).astype(kind)


# An operator, the kinds of type that it takes, its number of operands, its meaning and its attributes.
Rule = tuple[str, str, int, Callable[..., np.ndarray], dict[str, object]]
RULES: list[Rule] = [
    ("Neg", "if", 1, np.negative, {}),
    ("Abs", "if", 1, np.abs, {}),
    ("Sign", "iuf", 1, np.sign, {}),
    ("Relu", "if", 1, lambda x: np.maximum(x, 0), {}),
    ("Sqrt", "f", 1, np.sqrt, {}),
    ("Floor", "f", 1, np.floor, {}),
    ("Ceil", "f", 1, np.ceil, {}),
    ("Round", "f", 1, np.rint, {}),
    ("BitwiseNot", "iu", 1, np.invert, {}),
    ("Add", "iuf", 2, np.add, {}),
    ("Sub", "iuf", 2, np.subtract, {}),
    ("Mul", "iuf", 2, np.multiply, {}),
    ("Div", "iu", 2, truncated_quotient, {}),
    ("Mod", "iu", 2, np.mod, {}),
    ("Mod", "iu", 2, truncated_remainder, {"fmod": 1}),
    ("Min", "iuf", 2, np.minimum, {}),
    ("Max", "iuf", 2, np.maximum, {}),
    ("Min", "iuf", 3, lambda a, b, c: np.minimum(np.minimum(a, b), c), {}),
    ("Max", "iuf", 3, lambda a, b, c: np.maximum(np.maximum(a, b), c), {}),
    ("BitwiseAnd", "iu", 2, np.bitwise_and, {}),
    ("BitwiseOr", "iu", 2, np.bitwise_or, {}),
    ("BitwiseXor", "iu", 2, np.bitwise_xor, {}),
    ("BitShift", "u", 2, np.left_shift, {"direction": "LEFT"}),
    ("BitShift", "u", 2, np.right_shift, {"direction": "RIGHT"}),
]
COMPARISONS = [("Less", np.less), ("LessOrEqual", np.less_equal), ("Greater", np.greater), ("Equal", np.equal)]
LOGIC = [("And", np.logical_and), ("Or", np.logical_or), ("Xor", np.logical_xor)]
REDUCTIONS = [("ReduceMax", "iuf", np.max), ("ReduceMin", "iuf", np.min), ("ReduceSum", "iu", np.sum)]


class Maker:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.shape = self.pick(SHAPES)
        self.values: list[Value] = []
        # Half of the chains keep to a few operators, which then meet each other often.
        share = self.pick([1, 0.2])
        self.rules = [rule for rule in RULES if self.random.random() < share]

    def pick(self, choices: Sequence):
        return choices[self.random.integers(len(choices))]

    def kind(self) -> np.dtype:
        return self.pick(self.pick([INTEGERS, INTEGERS[:4], INTEGERS[:2], FLOATS]))

    def numbers(self, kind: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        """A mixture of small numbers, any numbers, and those at the edges of some type."""
        small = self.random.integers(-9, 10, shape)
        edges = self.random.choice([-1, 1], shape) * (
            np.int64(1) << self.random.choice([7, 8, 15, 16, 31, 32, 63], shape)
        )
        pools = [
            small,
            small,
            small % 3 - 1,
            self.random.integers(-300, 300, shape),
            edges + self.random.integers(-1, 2, shape),
        ]
        if kind.kind == "f":
            pools += [
                self.random.integers(-40, 40, shape) / 4,
                self.random.choice([np.nan, np.inf, -np.inf, 0.3], shape),
            ]
        else:
            pools += [self.random.integers(0, 2**64, shape, np.uint64)]
        return np.asarray(
            np.choose(self.random.integers(len(pools), size=shape), [x.astype(kind) for x in map(np.asarray, pools)])
        )

    def operand(self, kind: np.dtype) -> Value:
        known = [value for value in self.values if value.data.dtype == kind]
        draw = self.random.random()
        if draw < 0.35 and known:
            return self.pick(known)
        if draw < 0.65:
            return Value(self.numbers(kind, ()))
        if draw < 0.7:
            return self.arithmetic(self.positions(kind))
        self.values.append(Value(self.numbers(kind, self.shape)))
        return self.values[-1] if draw < 0.85 else self.arithmetic(self.values[-1])

    def positions(self, kind: np.dtype) -> Value:
        """Each element's column, whose range a driver knows."""
        shape = Value(np.array(self.shape[1:]), "Shape", self.values[:1], {"start": 1})
        bounds = [Value(np.array(0)), Value(np.array(self.shape[1]), "Squeeze", [shape]), Value(np.array(1))]
        columns = Value(np.arange(self.shape[1]), "Range", bounds)
        return Value(columns.data.astype(kind), "Cast", [columns], {"to": onnx_type(kind)})

    def beside(self, x: Value, count: int) -> list[Value]:
        """`x` among `count` operands; most often the first, as a dividend is."""
        operands = [self.operand(x.data.dtype) for _ in range(count - 1)]
        operands.insert(0 if self.random.random() < 0.5 else self.random.integers(count), x)
        return operands

    def step(
        self, operator: str, meaning: Callable[..., np.ndarray], operands: Sequence[Value], **attributes: object
    ) -> Value:
        self.values.append(Value(np.asarray(meaning(*(x.data for x in operands))), operator, operands, attributes))
        return self.values[-1]

    def arithmetic(self, x: Value) -> Value:
        # The divisor is not computed, since devices may differ in the sign of a zero.
        if x.data.dtype.kind == "f" and self.random.random() < 0.08:
            return self.step("Div", np.divide, [x, Value(self.numbers(x.data.dtype, self.pick([(), self.shape])))])
        favoured, others = ([rule for rule in rules if x.data.dtype.kind in rule[1]] for rules in (self.rules, RULES))
        operator, _, count, meaning, attributes = self.pick(favoured or others)
        operands = self.beside(x, count)
        if operator in ("Div", "Mod"):
            operands[1] = self.without_zeros(operands[1])
        return self.step(operator, meaning, operands, **attributes)

    def without_zeros(self, divisor: Value) -> Value:
        if divisor.data.all():
            return divisor
        one = Value(np.ones((), divisor.data.dtype))
        if not divisor.operator:
            return Value(np.where(divisor.data == 0, one.data, divisor.data))
        return self.step(*self.pick([("Max", np.maximum), ("BitwiseOr", np.bitwise_or)]), [divisor, one])

    def cast(self, x: Value) -> Value:
        kind = self.kind()
        if x.data.dtype == np.float32 and self.random.random() < 0.3:
            to = onnx.TensorProto.BFLOAT16
            rounded = Value(x.data.astype(helper.tensor_dtype_to_np_dtype(to)), "Cast", [x], {"to": to})
            return Value(converted(rounded.data.astype("f4"), kind), "Cast", [rounded], {"to": onnx_type(kind)})
        return self.step("Cast", lambda data: converted(data, kind), [x], to=onnx_type(kind))

    def choice(self, x: Value) -> Value:
        condition = self.step(*self.pick(COMPARISONS), self.beside(x, 2))
        if self.random.random() < 0.3:
            condition = self.step(*self.pick(LOGIC), [condition, self.step(*self.pick(COMPARISONS), self.beside(x, 2))])
        if self.random.random() < 0.2:
            condition = self.step("Not", np.logical_not, [condition])
        if self.random.random() < 0.2:
            return self.cast(condition)
        return self.step("Where", np.where, [condition, *self.beside(x, 2)])

    def reduction(self, x: Value) -> Value:
        operator, _, meaning = self.pick([rule for rule in REDUCTIONS if x.data.dtype.kind in rule[1]])
        axes = Value(np.array(self.pick([[0], [1], [0, 1]]), np.int64))
        return self.step(
            operator, lambda data, axes: meaning(data, tuple(axes), keepdims=True).astype(data.dtype), [x, axes]
        )


def generate(seed: int) -> Value:
    maker = Maker(seed)
    with np.errstate(all="ignore"):
        maker.values.append(x := Value(maker.numbers(maker.kind(), maker.shape)))
        for _ in range(maker.random.integers(2, 7)):
            x = maker.pick([maker.arithmetic] * 6 + [maker.cast, maker.choice])(x)
        return maker.reduction(x) if maker.random.random() < 0.25 else x
