"""How PyTorch's tensors lie in memory."""

from collections.abc import Sequence
from typing import Any

import torch

ALIGNMENT = 64


def as_weight(tensor: Any) -> Any:
    """The importer takes the two parts of a complex weight as one integer."""
    return tensor.resolve_conj().view(torch.int64) if tensor.dtype == torch.complex64 else tensor


def storage_key(tensor: Any) -> int:
    """Equal for the tensors that share their memory, fake ones too."""
    key: int = tensor.untyped_storage()._cdata
    return key


def memory_order(example: Any) -> tuple[int, ...] | None:
    """The dimensions from the outermost, for a tensor with no gaps or overlaps that is not row-major; else None."""
    sizes, strides = (
        [item if isinstance(item, int) else item.node.hint for item in items]
        for items in (example.shape, example.stride())
    )
    if None in sizes or None in strides or 0 in sizes:
        return None
    plain = tuple(range(len(sizes)))
    for order in plain, tuple(sorted(plain, key=lambda axis: -strides[axis])):
        dense = strides_in_order(sizes, order)
        if all(sizes[axis] == 1 or strides[axis] == dense[axis] for axis in plain):
            return None if order == plain else order
    return None


def strides_in_order(sizes: Sequence[int], order: Sequence[int] | None) -> list[int]:
    strides, stride = [0] * len(sizes), 1
    for axis in reversed(order or range(len(sizes))):
        strides[axis] = stride
        stride *= max(sizes[axis], 1)
    return strides


def any_overlap(written: Sequence[Any], others: Sequence[Any]) -> bool:
    """Whether the span of memory of one of `written` meets that of any other tensor in the two lists."""
    tensors = [*written, *others]
    if len({tensor.untyped_storage().data_ptr() for tensor in tensors}) == len(tensors):
        return False

    def span(tensor: Any) -> range:
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        return range(tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size() * (tensor.numel() > 0))

    spans = list(map(span, tensors))
    return any(
        max(first.start, second.start) < min(first.stop, second.stop)
        for place, first in enumerate(spans[: len(written)])
        for second in spans[place + 1 :]
    )
