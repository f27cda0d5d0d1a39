"""Writes an FX graph of ATen operators in torch.export's serialised form, with only what the importer reads.

PyTorch's own writer takes whole exported programs only, and spends most of its time on what is left out here.
"""

import json
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch._export.serde import serialize as schema

from isorun._errors import InvalidArgument

Json = dict[str, Any]

_NUMBER_KINDS = {
    torch.SymBool: "bool",
    torch.SymFloat: "float",
    torch.SymInt: "int",
    bool: "bool",
    float: "float",
    int: "int",
}
_ENUMERATIONS = {
    torch.dtype: ("as_scalar_type", schema._TORCH_TO_SERIALIZE_DTYPE),
    torch.layout: ("as_layout", schema._TORCH_TO_SERIALIZE_LAYOUT),
    torch.memory_format: ("as_memory_format", schema._TORCH_TO_SERIALIZE_MEMORY_FORMAT),
}
# Their effect shows in the types of the other nodes.
_MODE_CHANGES = (
    torch._C._set_grad_enabled,
    torch.amp.autocast_mode._enter_autocast,
    torch.amp.autocast_mode._exit_autocast,
)


@dataclass(frozen=True)
class Named:
    """A value of the graph, as an argument."""

    json: Json


def symbolic_size(expression: Any, example: int | None) -> Json:
    if expression.is_Integer:
        return {"as_int": int(expression)}
    hint = None if example is None else {"as_int": int(example)}
    return {"as_expr": {"expr_str": sympy.srepr(expression), "hint": hint}}


def _literal(value: Any) -> Json:
    if value is None:
        return {"as_none": True}
    if isinstance(value, float):
        return {"as_float": value if math.isfinite(value) else json.dumps(value)}
    if isinstance(value, bool | int | str):
        return {"as_bool" if isinstance(value, bool) else "as_int" if isinstance(value, int) else "as_string": value}
    if isinstance(value, torch.device):
        return {"as_device": {"type": value.type}}
    if type(value) in _ENUMERATIONS:
        kind, numbers = _ENUMERATIONS[type(value)]
        return {kind: int(numbers.get(value, 0))}
    return {type(value).__name__: None}


def _target_name(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return f"torch.ops.{target}"
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"torch.ops.higher_order.{target.__name__}"
    return f"{getattr(target, '__module__', '')}.{getattr(target, '__name__', target)}"


class GraphWriter:
    def __init__(self) -> None:
        self._inputs: list[Json] = []
        self._nodes: list[Json] = []
        self._tensors: dict[str, Json] = {}
        self._integers: dict[str, Json] = {}
        self._sizes: dict[Any, Json] = {}
        # What stands for each FX node: a Named, or a list of them for several results.
        self.values: dict[Any, Any] = {}

    def add_input(self, name: str, example: Any) -> Named:
        value: Named = self._declare(name, example)
        self._inputs.append(value.json)
        return value

    def add_empty_input(self, name: str, sizes: Sequence[Json]) -> Named:
        """A tensor of bytes with these sizes, and then one of 0."""
        value = self.add_input(name, torch.empty(0, dtype=torch.uint8, device="meta"))
        self._tensors[name] |= {"sizes": [*sizes, {"as_int": 0}], "strides": [{"as_int": 1}] * (len(sizes) + 1)}
        return value

    def add_node(
        self, name: str, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any], example: Any, trace: str = ""
    ) -> Any:
        is_operator = isinstance(target, torch._ops.OpOverload)
        names = [argument.name for argument in target._schema.arguments] if is_operator else [""] * len(args)
        results = self._declare(name, example, is_computed=True)
        inputs = [*zip(names, args, strict=False), *kwargs.items()]
        self._nodes.append(
            {
                "name": name,
                "target": _target_name(target),
                "inputs": [{"name": key, "arg": self._argument(value)} for key, value in inputs],
                "outputs": [self._argument(result) for result in (results if isinstance(results, list) else [results])],
                "metadata": {"stack_trace": trace},
            }
        )
        return results

    def add_nodes(self, module: Any) -> None:
        """Adds the operators of `module`, and as inputs those of its placeholders that are not yet in `values`."""
        for node in module.graph.nodes:
            if node in self.values or node.op == "output" or node.target in _MODE_CHANGES:
                continue
            if node.op == "placeholder":
                self.values[node] = self.add_input(node.name, node.meta.get("val"))
            elif node.op == "get_attr":
                self.values[node] = _subgraph(node.target, operator.attrgetter(node.target)(module))
            elif node.target is operator.getitem:
                self.values[node] = self.values[node.args[0]][node.args[1]]
            elif isinstance(number := node.meta.get("val"), torch.SymFloat) and number.node.expr.is_number:
                self.values[node] = float(number.node.expr)
            else:
                example, trace = node.meta.get("val"), node.meta.get("stack_trace") or ""
                self.values[node] = self.add_node(node.name, node.target, node.args, node.kwargs, example, trace)

    def graph(self, outputs: Iterable[Any]) -> Json:
        return {
            "inputs": self._inputs,
            "outputs": [self._argument(output) for output in outputs],
            "nodes": self._nodes,
            "tensor_values": self._tensors,
            "sym_int_values": self._integers,
        }

    def _size(self, size: Any) -> Json:
        if isinstance(size, int):
            return {"as_int": size}
        expression = size.node.expr
        if expression not in self._sizes:
            self._sizes[expression] = symbolic_size(expression, size.node.hint)
        return self._sizes[expression]

    def _declare(self, name: str, example: Any, is_computed: bool = False) -> Any:
        if isinstance(example, list | tuple):
            return [self._declare(f"{name}.{place}", item, is_computed) for place, item in enumerate(example)]
        if isinstance(example, torch.Tensor):
            is_strided = example.layout == torch.strided
            self._tensors[name] = {
                "dtype": _literal(example.dtype)["as_scalar_type"],
                "layout": _literal(example.layout)["as_layout"],
                "device": {"type": example.device.type},
                "sizes": [self._size(size) for size in example.shape],
                "strides": [self._size(stride) for stride in example.stride()] if is_strided else [],
                "storage_offset": self._size(example.storage_offset() if is_strided else 0),
            }
            return Named({"as_tensor": {"name": name}})
        if isinstance(example, torch.SymInt):
            self._integers[name] = self._size(example)
        if isinstance(example, torch.SymInt | torch.SymBool | torch.SymFloat) or (
            is_computed and type(example) in _NUMBER_KINDS
        ):
            return Named({f"as_sym_{_NUMBER_KINDS[type(example)]}": {"as_name": name}})
        return Named(_literal(example))

    def _argument(self, value: Any) -> Json:
        value = self.values[value] if isinstance(value, torch.fx.Node) else value
        if isinstance(value, list | tuple):
            # The items of this kind of list are arguments themselves, so it can hold any mixture.
            return {"as_optional_tensors": [self._argument(item) for item in value]}
        return value.json if isinstance(value, Named) else _literal(value)


def outputs_of(module: Any) -> list[Any]:
    outputs: list[Any] = torch.utils._pytree.tree_leaves(module.graph.output_node().args[0])
    return outputs


def graph_of(module: Any) -> Json:
    writer = GraphWriter()
    writer.add_nodes(module)
    return writer.graph(outputs_of(module))


def _subgraph(name: str, module: Any) -> Named:
    if not isinstance(module, torch.fx.GraphModule):
        raise InvalidArgument(f'the graph holds "{name}", a {type(module).__name__}; make it an argument or a buffer')
    return Named({"as_graph": {"graph": graph_of(module)}})


def serialize(
    graph: Json,
    inputs: Sequence[Json],
    outputs: Sequence[Json],
    ranges: Mapping[Any, Any],
    guards: Sequence[str],
    output_tree: str | None = None,
) -> bytes:
    """`inputs` and `outputs` give the role of each of the graph's, and `ranges` has a ValueRanges for some symbols."""

    def limit(value: Any) -> int | None:
        return int(value) if value.is_Integer and abs(int(value)) < 2**63 else None

    program = {
        "graph_module": {
            "graph": graph,
            "signature": {"input_specs": inputs, "output_specs": outputs},
            "module_call_graph": [{"signature": output_tree and {"out_spec": output_tree}}],
        },
        "range_constraints": {
            str(symbol): {"min_val": limit(bounds.lower), "max_val": limit(bounds.upper)}
            for symbol, bounds in ranges.items()
        },
        "guards_code": guards,
        "schema_version": {"major": 8, "minor": 17},
        "torch_version": torch.__version__,
    }
    return json.dumps(program).encode()
