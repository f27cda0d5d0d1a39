"""Writes LiteRT models, and cases for `isorun check` whose outputs come from LiteRT's reference kernels."""

import json
from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from onnx import numpy_helper

CUSTOM_CODE_PLACEHOLDER = 127


@dataclass(eq=False)
class Tensor:
    """`role` is input, constant, state or result. A scale may be a list, which runs along `axis`."""

    role: str
    type: str
    shape: tuple = ()
    values: np.ndarray | None = None
    scale: object = None
    zero: int = 0
    axis: int = 0
    name: str = ""
    # Further fields of the schema's Tensor.
    fields: dict = field(default_factory=dict)


def given(values, scale=None, zero=0, role="input", **rest):
    values = np.asarray(values)
    if values.dtype.kind == "U":
        rest["type"] = "string"
    return Tensor(
        role, rest.pop("type", values.dtype.name), rest.pop("shape", values.shape), values, scale, zero, **rest
    )


def constant(values, scale=None, zero=0, **rest):
    return given(values, scale, zero, "constant", **rest)


def result(type="float32", scale=None, zero=0, shape=(), **rest):
    return Tensor("result", type, shape, None, scale, zero, **rest)


def result_like(x, **rest):
    return result(x.type, x.scale, x.zero, **rest)


def state(shape, type="float32", scale=None, zero=0):
    return Tensor("state", type, shape, None, scale, zero)


def table(kind, **fields):
    made = getattr(schema, kind + "T")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


@dataclass
class Node:
    """An input that is a number or a list is an int32 constant. A custom operator's `options` are bytes."""

    op: str
    inputs: list
    outputs: list
    options: object = None
    intermediates: list = field(default_factory=list)

    def __post_init__(self):
        self.inputs = [x if x is None or isinstance(x, Tensor) else constant(np.int32(x)) for x in self.inputs]


@dataclass
class Graph:
    """By default the inputs are the tensors of that role, and the outputs those of the last node."""

    nodes: list
    inputs: list | None = None
    outputs: list | None = None

    def __post_init__(self):
        used = list(dict.fromkeys(x for n in self.nodes for x in n.inputs + n.outputs + n.intermediates if x))
        self.inputs = [x for x in used if x.role == "input"] if self.inputs is None else self.inputs
        self.outputs = self.nodes[-1].outputs if self.outputs is None else self.outputs
        self.tensors = list(dict.fromkeys(self.inputs + used + self.outputs))

    def numbers(self, tensors):
        return [self.tensors.index(x) if x else -1 for x in tensors]


def stored_bytes(values):
    if values.dtype.kind != "U":
        return values.tobytes()
    strings = [text.encode() for text in values.flat]
    offsets = np.cumsum([4 * len(strings) + 8, *map(len, strings)])
    return np.int32([len(strings), *offsets]).tobytes() + b"".join(strings)


def describe_tensor(model, x, number):
    described = table(
        "Tensor", name=x.name or f"t{number}", shape=list(x.shape), isVariable=x.role == "state", **x.fields
    )
    described.type = getattr(schema.TensorType, x.type.upper())
    if x.scale is not None:
        scales = np.ravel(x.scale).astype(np.float32)
        described.quantization = table(
            "QuantizationParameters", scale=scales, zeroPoint=[x.zero] * scales.size, quantizedDimension=x.axis
        )
    if x.role == "constant":
        described.buffer = len(model.buffers)
        model.buffers.append(table("Buffer", data=np.frombuffer(stored_bytes(x.values), np.uint8)))
    return described


def describe_node(model, graph, node):
    code = getattr(schema.BuiltinOperator, node.op, schema.BuiltinOperator.CUSTOM)
    described = table("Operator", opcodeIndex=len(model.operatorCodes))
    model.operatorCodes.append(
        table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, CUSTOM_CODE_PLACEHOLDER))
    )
    # LiteRT knows only the later versions of a few operators.
    model.operatorCodes[-1].version = 2 if node.op == "BROADCAST_TO" else 1
    described.inputs, described.outputs = graph.numbers(node.inputs), graph.numbers(node.outputs)
    described.intermediates = graph.numbers(node.intermediates)
    kind = type(node.options).__name__.removesuffix("T")
    if code == schema.BuiltinOperator.CUSTOM:
        model.operatorCodes[-1].customCode = node.op
        described.customOptions = list(node.options or b"")
    elif node.options and hasattr(schema.BuiltinOptions, kind):
        described.builtinOptionsType, described.builtinOptions = getattr(schema.BuiltinOptions, kind), node.options
    elif node.options:
        described.builtinOptions2Type, described.builtinOptions2 = getattr(schema.BuiltinOptions2, kind), node.options
    return described


def describe(*graphs, signatures=None):
    """The model as the schema's objects. `signatures` maps a name to a subgraph's number."""
    model = table("Model", version=3, buffers=[table("Buffer")], operatorCodes=[], subgraphs=[], signatureDefs=[])
    for graph in graphs:
        described = table("SubGraph", inputs=graph.numbers(graph.inputs), outputs=graph.numbers(graph.outputs))
        described.tensors = [describe_tensor(model, x, number) for number, x in enumerate(graph.tensors)]
        described.operators = [describe_node(model, graph, node) for node in graph.nodes]
        model.subgraphs.append(described)
    for name, number in (signatures or {}).items():
        graph = model.subgraphs[number]
        inputs = [table("TensorMap", name=f"in{k}", tensorIndex=x) for k, x in enumerate(graph.inputs)]
        outputs = [table("TensorMap", name=f"out{k}", tensorIndex=x) for k, x in enumerate(graph.outputs)]
        model.signatureDefs.append(
            table("SignatureDef", signatureKey=name, subgraphIndex=number, inputs=inputs, outputs=outputs)
        )
    return model


def serialize(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def open_litert(contents, kernels="BUILTIN_REF"):
    return litert.Interpreter(
        model_content=contents, experimental_op_resolver_type=getattr(litert.OpResolverType, kernels), num_threads=1
    )


def run_litert(interpreter, inputs):
    for port, values in zip(interpreter.get_input_details(), inputs, strict=True):
        if tuple(port["shape"]) != values.shape:
            interpreter.resize_tensor_input(port["index"], values.shape)
    interpreter.allocate_tensors()
    for port, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(port["index"], np.array(np.char.encode(values)) if values.dtype.kind == "U" else values)
    interpreter.invoke()
    outputs = [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
    return [np.array(y.tolist(), object) if y.dtype.kind == "S" else y for y in outputs]


def write_case(folder, contents, input_sets, tolerance, kernels="BUILTIN_REF"):
    """Each set of inputs starts from the initial state, as it does in `isorun check`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.tflite").write_bytes(contents)
    (folder / "data.json").write_text(json.dumps(tolerance))
    for number, inputs in enumerate(input_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir(exist_ok=True)
        for kind, arrays in ("input", inputs), ("output", run_litert(open_litert(contents, kernels), inputs)):
            for place, array in enumerate(arrays):
                (data / f"{kind}_{place}.pb").write_bytes(
                    numpy_helper.from_array(np.asarray(array)).SerializeToString()
                )
