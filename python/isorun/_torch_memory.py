"""The memory of PyTorch's tensors: how it is laid out, and whether it has been written."""

import contextlib
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch

ALIGNMENT = 64

# Unlike data_ptr, it does not count as a write.
_storage_address = torch._C._data_address
_is_copy_on_write = torch._C._is_cow_tensor


def address_of(tensor: Any) -> int:
    address: int = _storage_address(tensor) + tensor.storage_offset() * tensor.element_size()
    return address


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
    if len(set(map(_storage_address, tensors))) == len(tensors):
        return False

    def span(tensor: Any) -> range:
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        return range(address_of(tensor), address_of(tensor) + (last + 1) * tensor.element_size() * (tensor.numel() > 0))

    spans = list(map(span, tensors))
    return any(
        max(first.start, second.start) < min(first.stop, second.stop)
        for place, first in enumerate(spans[: len(written)])
        for second in spans[place + 1 :]
    )


def move_out_of_files(tensors: Sequence[Any]) -> None:
    """Moves the storages that are private mappings of a file, as safetensors makes, into PyTorch's own memory.

    Every tensor over such a storage moves with it, so only its address changes. This needs Linux and a recent PyTorch.
    """
    foreign = [tensor for tensor in tensors if tensor.is_cpu and not tensor.untyped_storage().resizable()]
    if not foreign or not hasattr(torch.UntypedStorage, "_swap_data_ptr_"):
        return
    mappings = []
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, permissions, _, _, inode = line.split()[:5]
            if permissions.endswith(b"p") and int(inode) != 0:
                mappings.append(range(*(int(end, 16) for end in span.split(b"-"))))
    for tensor in foreign:
        if any(_storage_address(tensor) in mapping for mapping in mappings):
            tensor.untyped_storage()._swap_data_ptr_(tensor.untyped_storage().clone())


class Watch:
    """Tells whether any of some tensors has been written or replaced.

    A version counter misses writes through `.data`, and an inference tensor has none. So each storage is marked as
    copy-on-write, with no other owner. Any write clears the mark, and copies nothing.
    """

    _all: ClassVar["weakref.WeakSet[Watch]"] = weakref.WeakSet()
    _lock = threading.RLock()

    def __init__(self, tensors: Sequence[Any]) -> None:
        self._addresses = list(map(_storage_address, tensors))
        self._offsets = [tensor.storage_offset() for tensor in tensors]
        self._has_parts = any(tensor.nbytes != tensor.untyped_storage().nbytes() for tensor in tensors)
        # While these live, no other tensor can have their addresses.
        self._storages = [tensor.untyped_storage() for tensor in tensors]
        self._written: set[int] = set()
        with Watch._lock:
            Watch._mark(tensors)
            Watch._all.add(self)

    def is_intact(self, tensors: Sequence[Any]) -> bool:
        return (
            all(map(_is_copy_on_write, tensors))
            and list(map(_storage_address, tensors)) == self._addresses
            and not self._written
            and not (self._has_parts and [tensor.storage_offset() for tensor in tensors] != self._offsets)
        )

    def changed(self, tensors: Sequence[Any]) -> list[int]:
        """The places of those that are not intact."""
        return [
            place
            for place, (tensor, address, offset) in enumerate(zip(tensors, self._addresses, self._offsets, strict=True))
            if (_storage_address(tensor), tensor.storage_offset()) != (address, offset)
            or address in self._written
            or not _is_copy_on_write(tensor)
        ]

    @staticmethod
    def can_watch(tensor: Any) -> bool:
        """Not if others can write it unseen, as NumPy, a mapped file or another process can."""
        storage = tensor.untyped_storage()
        if not storage.resizable() or (tensor.is_cpu and storage.is_shared()):
            return False
        try:
            with Watch._lock:
                Watch._mark([tensor])
        except RuntimeError:
            return False
        return True

    @staticmethod
    def _mark(tensors: Sequence[Any]) -> None:
        unmarked = [tensor for tensor in tensors if not _is_copy_on_write(tensor)]
        # A new mark would hide the write from the other watches.
        addresses = set(map(_storage_address, unmarked))
        for watch in Watch._all if addresses else ():
            watch._written |= addresses.intersection(watch._addresses)
        for tensor in unmarked:
            torch._lazy_clone(tensor.detach())
