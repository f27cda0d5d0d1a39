"""How the arguments and results of a traced graph map to the inputs, weights and outputs of a session.

A session's tensors are dense and row-major. One of PyTorch's that is dense in another order, as a channels-last one
is, is passed as it lies, and the graph transposes it.
"""

import collections
import operator
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch

from isorun._torch_graph import GraphWriter, Json, Named, outputs_of, serialize, symbolic_size
from isorun._torch_memory import memory_order, storage_key
from isorun._torch_trace import Trace, example_of

aten = torch.ops.aten
Order = tuple[int, ...] | None


@dataclass(frozen=True, slots=True)
class Argument:
    """One of the call's, and its name in the session."""

    place: int
    name: str
    order: Order = None
    # For an integer, which is passed as the sizes of an empty tensor so that the host knows it without waiting.
    may_be_negative: bool = False
    # For a tensor that is the conjugate or the negative of what its memory holds.
    is_lazy: bool = False


@dataclass(frozen=True, slots=True)
class Output:
    """One of the session's. `example` is a fake tensor or a symbolic number."""

    example: Any
    order: Order = None


@dataclass(frozen=True, slots=True)
class Result:
    """One of the call's: a tensor among the arguments and then the outputs, a view of it, or else a number."""

    source: int | None
    # With a source, the view and the tensor that it is of, as fakes. With none, the number.
    example: Any = None
    base: Any = None


@dataclass
class Signature:
    graph: bytes = b""
    tensors: list[Argument] = field(default_factory=list)
    integers: list[Argument] = field(default_factory=list)
    weights: list[Argument] = field(default_factory=list)
    constants: dict[str, Any] = field(default_factory=dict)
    outputs: list[Output] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    # Where each symbol is found: the place of an argument, and for a tensor a dimension.
    symbols: dict[Any, tuple[int, int | None]] = field(default_factory=dict)

    def can_evaluate(self, numbers: Collection[Any]) -> bool:
        return all(isinstance(x, int) or x.node.expr.free_symbols <= self.symbols.keys() for x in numbers)


def _meaning_of(example: Any) -> tuple[Any, bool, bool]:
    return example.dtype, example.is_conj(), example.is_neg()


def _layout_of(example: Any) -> list[Any]:
    numbers = [*example.shape, *example.stride(), example.storage_offset()]
    return [_meaning_of(example), *(number if isinstance(number, int) else number.node.expr for number in numbers)]


class _SignatureWriter:
    def __init__(self, trace: Trace, weights: Collection[int]) -> None:
        self._trace = trace
        self._writer = GraphWriter()
        self._roles: list[Json] = []
        self._outputs: list[Any] = []
        self._sources: dict[Any, int] = {}
        self.signature = Signature()
        self._add_tensors(weights)
        self._add_integers()
        self._add_constants()
        self._writer.add_nodes(trace.module)
        self._add_results()
        self.signature.graph = self._serialize()

    def _permuted(self, name: str, value: Any, order: tuple[int, ...], example: Any) -> Named:
        permuted: Named = self._writer.add_node(name, aten.permute.default, [value, order], {}, example)
        return permuted

    def _add_tensors(self, weights: Collection[int]) -> None:
        for place, node in enumerate(self._trace.placeholders):
            example = example_of(node)
            if not isinstance(example, torch.Tensor):
                continue
            order = memory_order(example)
            name = f"{node.name}_stored" if order else node.name
            value = self._writer.add_input(name, example.permute(order) if order else example)
            if order:
                value = self._permuted(node.name, value, tuple(map(order.index, range(len(order)))), example)
            self._writer.values[node] = value
            is_weight = place in weights
            argument = Argument(place, name, order, is_lazy=example.is_conj() or example.is_neg())
            (self.signature.weights if is_weight else self.signature.tensors).append(argument)
            self._roles.append({"parameter": {"parameter_name": name}} if is_weight else {"user_input": {}})
            for axis, size in enumerate(example.shape):
                if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                    self.signature.symbols.setdefault(size.node.expr, (place, axis))

    def _size_node(self, name: str, tensor: Any, axis: int, example: Any) -> Any:
        return self._writer.add_node(name, aten.sym_size.int, [tensor, axis], {}, example)

    def _add_integers(self) -> None:
        for place, node in enumerate(self._trace.placeholders):
            example = example_of(node)
            if node in self._writer.values:
                continue
            expression = example.node.expr if isinstance(example, torch.SymInt) else None
            if expression is None or expression.is_Integer:
                self._writer.values[node] = example if expression is None else int(expression)
                continue
            source, axis = self.signature.symbols.get(expression, (place, None))
            if axis is not None:
                self._writer.values[node] = self._size_node(node.name, self._trace.placeholders[source], axis, example)
                continue
            if expression.is_Symbol:
                self.signature.symbols.setdefault(expression, (place, None))
            self._writer.values[node] = self._integer_input(place, node.name, example) if node.users else None

    def _integer_input(self, place: int, name: str, example: Any) -> Any:
        hint = example.node.hint or 0
        may_be_negative = not example.node.shape_env.bound_sympy(example.node.expr).lower >= 0
        parts = [max(hint, 0), max(-hint, 0)][: 1 + may_be_negative]
        sizes = [symbolic_size(sympy.Symbol(f"{name}_{axis}"), part) for axis, part in enumerate(parts)]
        carrier = self._writer.add_empty_input(f"{name}_sizes", sizes)
        self._roles.append({"user_input": {}})
        self.signature.integers.append(Argument(place, f"{name}_sizes", may_be_negative=may_be_negative))
        if not may_be_negative:
            return self._size_node(name, carrier, 0, example)
        halves = [self._size_node(f"{name}_{axis}", carrier, axis, 0) for axis in (0, 1)]
        return self._writer.add_node(name, operator.sub, halves, {}, example)

    def _add_constants(self) -> None:
        for node in self._trace.module.graph.find_nodes(op="get_attr"):
            constant = operator.attrgetter(node.target)(self._trace.module)
            if isinstance(constant, torch.Tensor):
                self.signature.constants[node.name] = constant.detach().cpu().contiguous()
                self._writer.values[node] = self._writer.add_input(node.name, constant)
                self._roles.append({"tensor_constant": {"tensor_constant_name": node.name}})

    def _source_of(self, node: Any) -> int:
        """The place of an argument, or else that of the node's output after them."""
        if node.op == "placeholder":
            return self._trace.placeholders.index(node)
        if node not in self._sources:
            example = example_of(node)
            order = memory_order(example) if isinstance(example, torch.Tensor) else None
            self._sources[node] = len(self._trace.placeholders) + len(self._outputs)
            self._outputs.append(
                self._permuted(f"{node.name}_stored", node, order, example.permute(order)) if order else node
            )
            self.signature.outputs.append(Output(example, order))
        return self._sources[node]

    def _add_results(self) -> None:
        """Results that share memory with an argument or with each other do so after the call too."""
        owners: dict[int, Any] = {}
        for node in self._trace.module.graph.nodes:
            if isinstance(example_of(node), torch.Tensor):
                owners.setdefault(storage_key(example_of(node)), node)
        results = outputs_of(self._trace.module)
        tensors = {id(node): example_of(node) for node in results if isinstance(example_of(node), torch.Tensor)}
        sharers = collections.Counter(map(storage_key, tensors.values()))
        for node in results:
            example = example_of(node)
            if id(node) not in tensors:
                is_symbolic = isinstance(example, torch.SymInt | torch.SymBool | torch.SymFloat)
                is_known = not is_symbolic or self.signature.can_evaluate([example])
                self.signature.results.append(Result(None, example) if is_known else Result(self._source_of(node)))
                continue
            owner = owners[storage_key(example)]
            base = example_of(owner)
            is_shared = owner.op == "placeholder" or sharers[storage_key(example)] > 1
            numbers = [*example.shape, *example.stride(), example.storage_offset(), base.storage_offset()]
            if _layout_of(example) == _layout_of(base):
                result = Result(self._source_of(owner))
            elif is_shared and _meaning_of(example) == _meaning_of(base) and self.signature.can_evaluate(numbers):
                result = Result(self._source_of(owner), example, base)
            else:
                result = Result(self._source_of(node))
            self.signature.results.append(result)

    def _serialize(self) -> bytes:
        ranges = {
            symbol: example_of(self._trace.placeholders[place]).shape[axis].node.shape_env.bound_sympy(symbol)
            for symbol, (place, axis) in self.signature.symbols.items()
            if axis is not None
        }
        # Unlike torch.export, Dynamo compiles again for a size of 1.
        guards = [f"{symbol} >= 2" for symbol, bounds in ranges.items() if bounds.lower == 2]
        outputs: list[Json] = [{"user_output": {}}] * len(self._outputs)
        return serialize(self._writer.graph(self._outputs), self._roles, outputs, ranges, guards)


def signature_of(trace: Trace, weights: Collection[int]) -> Signature:
    """`weights` are the places of the arguments that are bound at load."""
    return _SignatureWriter(trace, weights).signature
