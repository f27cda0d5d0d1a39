"""Calls a compiled graph on PyTorch's tensors: on its current stream, with results in its memory, and with no wait."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch

from isorun import _native
from isorun._errors import InvalidArgument
from isorun._tensor import Tensor
from isorun._torch_memory import ALIGNMENT, any_overlap, strides_in_order
from isorun._torch_signature import Output, Result, Signature
from isorun._types import BY_DTYPE, DLPACK_NUMBERS

_TYPE_NUMBERS = {getattr(torch, dtype.name, None): element.number for dtype, element in BY_DTYPE.items()}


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


def _allocator(sizes: Sequence[int], strides: Sequence[int], dtype: Any, device: Any) -> Callable[[], Any]:
    # PyTorch's own compiled code uses these, which pass by the dispatcher. The one for CUDA takes the current GPU.
    direct = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}", None)
    if direct is not None and (device.type == "cpu" or torch.cuda.device_count() == 1):
        return functools.partial(direct, tuple(sizes), tuple(strides), dtype)
    return functools.partial(torch.empty_strided, sizes, strides, dtype=dtype, device=device)


def _view(sizes: Sequence[int], strides: Sequence[int], offset: int, base: Any) -> Any:
    return base.as_strided(sizes, strides, base.storage_offset() + offset)


class Caller:
    """`feeder.call(self, session, arguments)` makes a call, and comes to these methods for what needs PyTorch."""

    def __init__(self, signature: Signature, session_outputs: Sequence[str], gpu: int | None) -> None:
        self._signature = signature
        updated = session_outputs[len(signature.outputs) :]
        self._changed = [
            argument for name in updated for argument in signature.tensors if f"{argument.name}_updated" == name
        ]
        self._unchanged = [argument for argument in signature.tensors if argument not in self._changed]
        self._operands = [*self._changed, *self._unchanged]
        tensors = [(x.place, x.name, x.order or (), x.is_lazy, x in self._changed) for x in self._operands]
        integers = [(x.place, x.name, x.may_be_negative) for x in signature.integers]
        symbols = list(signature.symbols.values())
        self.feeder = _native.Feeder(torch.Tensor, tensors, integers, symbols, DLPACK_NUMBERS, gpu)
        self.plan_for = functools.lru_cache(256)(self._make_plan)
        self.changes_arguments = bool(self._changed)

    def require_apart(self, arguments: Sequence[Any]) -> None:
        changed, unchanged = ([arguments[x.place] for x in xs] for xs in (self._changed, self._unchanged))
        if changed and any_overlap(changed, unchanged):
            raise InvalidArgument(
                "the graph changes an input that overlaps another; pass a clone of one of them"
            ) from None

    def stand_in(self, arguments: Sequence[Any], number: int) -> tuple[_native.Tensor, Any]:
        """The copy must last until the run is queued. After that, PyTorch frees memory in the stream's order."""
        # The session cannot see that the original of a copy overlaps another input.
        if self._changed:
            self.require_apart(arguments)
        argument = self._operands[number]
        copy = dense(arguments[argument.place], argument.order)
        return wrap(copy), copy

    def finish_changes(self, arguments: Sequence[Any], copies: dict[int, Any]) -> None:
        """`copies` has the stand-ins, by the numbers of their operands."""
        tensors = [arguments[argument.place] for argument in self._changed]
        for number, copy in copies.items():
            if number < len(tensors) and copy.data_ptr() != tensors[number].data_ptr():
                order = self._changed[number].order
                (tensors[number].permute(order) if order else tensors[number]).copy_(copy)
        torch.autograd.graph.increment_version(tensors)

    def adopt(self, made: _native.Tensor, number: int) -> Any:
        """An output that the session has allocated, as a tensor or a number."""
        output = self._signature.outputs[number]
        tensor = torch.from_dlpack(Tensor(made))
        if not isinstance(output.example, torch.Tensor):
            return tensor.item()
        if output.example.is_complex():
            tensor = torch.view_as_complex(tensor)
        if output.order:
            tensor = tensor.permute([output.order.index(axis) for axis in range(tensor.ndim)])
        return tensor.to(output.example.device)

    def _make_plan(self, *sizes: int) -> _native.Plan:
        known = {symbol: sympy.Integer(size) for symbol, size in zip(self._signature.symbols, sizes, strict=True)}
        value_of = functools.cache(lambda expression: expression.xreplace(known))

        def evaluate(number: Any) -> Any:
            kind = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(number))
            return number if kind is None else kind(value_of(number.node.expr))

        def allocation(output: Output) -> tuple[Callable[[], Any], int, int, Sequence[int], str] | None:
            example = output.example
            if not isinstance(example, torch.Tensor) or not self._signature.can_evaluate(example.shape):
                return None
            shape = list(map(evaluate, example.shape))
            stored = [shape[axis] for axis in output.order] if output.order else shape
            allocate = _allocator(shape, strides_in_order(shape, output.order), example.dtype, example.device)
            size = math.prod(shape) * example.element_size()
            return allocate, size, *_description(example.dtype, stored, example.device)

        def detail(result: Result) -> Any:
            if result.base is None:
                return evaluate(result.example)
            offset = evaluate(result.example.storage_offset()) - evaluate(result.base.storage_offset())
            sizes, strides = (list(map(evaluate, x)) for x in (result.example.shape, result.example.stride()))
            return functools.partial(_view, sizes, strides, offset)

        results = [(result.source, detail(result)) for result in self._signature.results]
        return _native.Plan(list(map(allocation, self._signature.outputs)), results)
