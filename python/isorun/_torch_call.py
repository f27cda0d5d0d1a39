"""Calls a compiled graph on PyTorch's tensors: on its current stream, with results in its memory, and with no wait."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from isorun import _native
from isorun._errors import InvalidArgument
from isorun._tensor import Tensor, stream_handle
from isorun._torch_memory import ALIGNMENT, any_overlap, strides_in_order
from isorun._torch_signature import Argument, Output, Result, Signature
from isorun._types import BY_DTYPE, DLPACK_NUMBERS

_TYPE_NUMBERS = {getattr(torch, dtype.name, None): element.number for dtype, element in BY_DTYPE.items()}
_BYTE = _TYPE_NUMBERS[torch.uint8]


@functools.cache
def _memory_name(device: Any) -> str:
    if device.type not in ("cpu", "cuda") or (device.type == "cuda" and torch.version.hip):
        raise InvalidArgument(f"a tensor is on {device}; isorun takes PyTorch's tensors from the CPU or an NVIDIA GPU")
    return "cpu" if device.type == "cpu" else str(device)


def dense(tensor: Any, order: tuple[int, ...] | None) -> Any:
    """`tensor` as the session takes it. It is copied only if it has gaps or overlaps, or is not aligned."""
    if order:
        tensor = tensor.permute(order)
    if tensor.is_contiguous() and tensor.data_ptr() % ALIGNMENT == 0 and not (tensor.is_neg() or tensor.is_conj()):
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _description(dtype: Any, shape: Sequence[int], device: Any) -> tuple[int, Sequence[int], str]:
    """What from_address takes after the address and the size."""
    if dtype in _TYPE_NUMBERS:
        return _TYPE_NUMBERS[dtype], shape, _memory_name(device)
    if dtype == torch.complex64:
        return _description(torch.float32, [*shape, 2], device)
    raise InvalidArgument(f"tensors of {dtype} are not supported")


def wrap(tensor: Any) -> _native.Tensor:
    """For reading. The caller keeps `tensor` alive."""
    description = _description(tensor.dtype, tensor.shape, tensor.device)
    return _native.from_address(tensor.data_ptr(), tensor.nbytes, *description)


@dataclass(frozen=True, slots=True)
class _Allocation:
    sizes: list[int]
    strides: list[int]
    dtype: Any
    device: Any
    # What from_address takes after the address.
    description: tuple[int, int, Sequence[int], str]


@dataclass(frozen=True, slots=True)
class _Plan:
    """All that follows from the sizes of a call. An output whose size depends on data has no allocation."""

    allocations: list[_Allocation | None]
    # For each result: its source, and a view's sizes, strides and offset, or the number.
    results: list[tuple[int | None, Any]]


class Caller:
    def __init__(self, signature: Signature, session_outputs: Sequence[str], gpu: int | None) -> None:
        self._signature = signature
        self._gpu = gpu
        self._symbol_places = list(signature.symbols.values())
        updated = session_outputs[len(signature.outputs) :]
        self._changed = [
            argument for name in updated for argument in signature.tensors if f"{argument.name}_updated" == name
        ]
        self._unchanged = [argument for argument in signature.tensors if argument not in self._changed]
        self._donated = {argument.name for argument in self._changed}
        inputs = [(x.place, x.name, x.order or (), x.is_lazy) for x in self._unchanged]
        self._feeder = _native.Feeder(torch.Tensor, inputs, DLPACK_NUMBERS)
        self._plan_for = functools.lru_cache(256)(self._make_plan)
        self.changes_arguments = bool(self._changed)

    def __call__(self, session: _native.Session, arguments: tuple[Any, ...]) -> list[Any]:
        sizes = [arguments[at] if axis is None else arguments[at].size(axis) for at, axis in self._symbol_places]
        plan = self._plan_for(*sizes)
        feed: dict[str, _native.Tensor] = {}
        for argument in self._signature.integers:
            value = int(arguments[argument.place])
            shape = [max(value, 0), max(-value, 0), 0] if argument.may_be_negative else [value, 0]
            feed[argument.name] = _native.from_address(0, 0, _BYTE, shape, "cpu")

        outputs: list[Any] = []
        destinations: list[_native.Tensor | None] = []
        for place in plan.allocations:
            if place is None:
                outputs.append(None)
                destinations.append(None)
                continue
            output = torch.empty_strided(place.sizes, place.strides, dtype=place.dtype, device=place.device)
            outputs.append(output)
            destinations.append(_native.from_address(output.data_ptr(), *place.description))
        written = [self._lend(argument, arguments, feed, destinations) for argument in self._changed]

        stream = 0 if self._gpu is None else stream_handle(torch._C._cuda_getCurrentRawStream(self._gpu))
        try:
            made = self._feeder.execute(
                session, arguments, self._stand_in, feed, self._gpu is not None, self._donated, destinations, stream
            )
        except InvalidArgument:
            # The session's own words for an overlap would be of donated inputs.
            self._require_apart(arguments)
            raise

        for view, copy in written:
            if copy is not view:
                view.copy_(copy)
            torch.autograd.graph.increment_version(view)
        for number, place in enumerate(plan.allocations):
            if place is None:
                outputs[number] = _adopt(made[number], self._signature.outputs[number])
        count = len(arguments)
        results = []
        for source, detail in plan.results:
            if source is None:
                results.append(detail)
                continue
            base = arguments[source] if source < count else outputs[source - count]
            results.append(base if detail is None else base.as_strided(*detail[:2], base.storage_offset() + detail[2]))
        return results

    def _require_apart(self, arguments: Sequence[Any]) -> None:
        changed, unchanged = ([arguments[x.place] for x in xs] for xs in (self._changed, self._unchanged))
        if changed and any_overlap(changed, unchanged):
            raise InvalidArgument(
                "the graph changes an input that overlaps another; pass a clone of one of them"
            ) from None

    def _stand_in(self, arguments: Sequence[Any], number: int) -> tuple[_native.Tensor, Any]:
        """The copy must last until the run is queued. After that, PyTorch frees memory in the stream's order."""
        # The session cannot see that the original of a copy overlaps another input.
        if self._changed:
            self._require_apart(arguments)
        argument = self._unchanged[number]
        copy = dense(arguments[argument.place], argument.order)
        return wrap(copy), copy

    def _lend(
        self,
        argument: Argument,
        arguments: Sequence[Any],
        feed: dict[str, _native.Tensor],
        destinations: list[_native.Tensor | None],
    ) -> tuple[Any, Any]:
        """Has the run update a tensor where it lies, or else a copy. Gives both."""
        tensor = arguments[argument.place]
        view = tensor.permute(argument.order) if argument.order else tensor
        if (copy := dense(view, None)) is not view:
            self._require_apart(arguments)
        feed[argument.name] = wrap(copy)
        destinations.append(feed[argument.name])
        return view, copy

    def _make_plan(self, *sizes: int) -> _Plan:
        known = {symbol: sympy.Integer(size) for symbol, size in zip(self._signature.symbols, sizes, strict=True)}
        value_of = functools.cache(lambda expression: expression.xreplace(known))

        def evaluate(number: Any) -> Any:
            kind = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(number))
            return number if kind is None else kind(value_of(number.node.expr))

        def allocation(output: Output) -> _Allocation | None:
            example = output.example
            if not isinstance(example, torch.Tensor) or not self._signature.can_evaluate(example.shape):
                return None
            shape = list(map(evaluate, example.shape))
            stored = [shape[axis] for axis in output.order] if output.order else shape
            size = math.prod(shape) * example.element_size()
            description = size, *_description(example.dtype, stored, example.device)
            return _Allocation(shape, strides_in_order(shape, output.order), example.dtype, example.device, description)

        def detail(result: Result) -> Any:
            if result.base is None:
                return evaluate(result.example)
            offset = evaluate(result.example.storage_offset()) - evaluate(result.base.storage_offset())
            return list(map(evaluate, result.example.shape)), list(map(evaluate, result.example.stride())), offset

        results = [(result.source, detail(result)) for result in self._signature.results]
        return _Plan(list(map(allocation, self._signature.outputs)), results)


def _adopt(made: _native.Tensor, output: Output) -> Any:
    """An output that the session has allocated, as a tensor or a number."""
    tensor = torch.from_dlpack(Tensor(made))
    if not isinstance(output.example, torch.Tensor):
        return tensor.item()
    if output.example.is_complex():
        tensor = torch.view_as_complex(tensor)
    if output.order:
        tensor = tensor.permute([output.order.index(axis) for axis in range(tensor.ndim)])
    return tensor.to(output.example.device)
