"""A model's inputs and outputs. A sequence, optional or map is passed as several tensors: see docs/models/onnx.md."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isorun import _native
from isorun._errors import InvalidArgument
from isorun._ort_value import OrtValue
from isorun._tensor import Tensor, as_array, to_array, to_destination, to_native
from isorun._types import BY_NUMBER, ElementType

_ITEM_RANK = 8


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as onnxruntime describes one. An open size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True, slots=True)
class Port:
    name: str
    element: ElementType
    shape: list[int | str | None]
    has_default: bool
    is_sequence: bool
    is_optional: bool
    # The place of its first tensor among the module's.
    place: int
    # The type of the keys, for a map or a sequence of maps. The latter's keys are known beforehand.
    key_element: ElementType | None = None
    keys: tuple[int | str, ...] = ()
    is_scalar: bool = False

    @property
    def is_tensor(self) -> bool:
        return not (self.is_sequence or self.is_optional or self.key_element)

    def describe(self) -> NodeArg:
        text = f"tensor({self.element.onnx_name})"
        text = f"map({self.key_element.onnx_name},{text})" if self.key_element else text
        text = f"seq({text})" if self.is_sequence or self.keys else text
        return NodeArg(self.name, f"optional({text})" if self.is_optional else text, list(self.shape))

    def pack(self, value: Any, feed: dict[str, _native.Tensor], stream: int = 0) -> None:
        """Adds to `feed` the tensors that stand for `value`."""
        if isinstance(value, OrtValue):
            value = value._contents
        # onnxruntime takes an array of one element for a scalar, and programs rely on that.
        if self.is_scalar and isinstance(value, np.ndarray) and value.size == 1:
            value = value.reshape(())
        if self.is_optional:
            feed[f"{self.name}.present"] = to_native(self.name, np.array(value is not None), None)
            value = self._placeholder() if value is None else value
        if self.is_sequence:
            for suffix, array in zip(("values", "shapes"), self._flatten(value), strict=True):
                feed[f"{self.name}.{suffix}"] = to_native(self.name, array, None)
        elif self.key_element:
            if not isinstance(value, Mapping):
                expected = self.describe().type
                raise InvalidArgument(
                    f'input "{self.name}" is a {type(value).__name__}, expected a dict for {expected}'
                )
            feed[f"{self.name}.keys"] = to_native(self.name, list(value), self.key_element)
            feed[f"{self.name}.values"] = to_native(self.name, list(value.values()), self.element)
        else:
            feed[self.name] = to_native(self.name, value, self.element, stream)

    def destination(self, buffer: Any, stream: int) -> _native.Tensor:
        if not self.is_tensor:
            raise InvalidArgument(f'output "{self.name}" is {self.describe().type}, and so cannot be given a buffer')
        return to_destination(self.name, buffer, stream)

    def unpack(self, tensors: list[_native.Tensor], on_device: bool) -> Any:
        """This output's value, given all of a run's tensors. Sequences and maps always come to the host."""
        place = self.place
        if self.is_optional:
            if not to_array(tensors[place].to_host()):
                return None
            place += 1
        if self.is_sequence:
            return list(_split(to_array(tensors[place].to_host()), to_array(tensors[place + 1].to_host())))
        if self.keys:
            return _native.rows_as_dicts(self.keys, _to_list(tensors[place]))
        if self.key_element:
            return dict(zip(_to_list(tensors[place]), _to_list(tensors[place + 1]), strict=True))
        return Tensor(tensors[place]) if on_device else to_array(tensors[place])

    def _placeholder(self) -> Any:
        if self.is_sequence:
            return []
        if self.key_element:
            return {}
        return np.zeros([size if isinstance(size, int) else 1 for size in self.shape], self.element.dtype)

    def _flatten(self, value: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        expected = self.describe().type
        if not isinstance(value, list | tuple):
            raise InvalidArgument(f'input "{self.name}" is a {type(value).__name__}, expected a list for {expected}')
        items = [as_array(self.name, item, self.element) for item in value]
        shapes = np.full((len(items), _ITEM_RANK), -1, np.int64)
        for item, shape in zip(items, shapes, strict=True):
            if item.dtype != self.element.dtype or item.ndim > _ITEM_RANK:
                raise InvalidArgument(
                    f'input "{self.name}" holds {item.dtype}{list(item.shape)}, '
                    f"expected {expected} with at most {_ITEM_RANK} dimensions"
                )
            shape[: item.ndim] = item.shape
        return np.concatenate([np.empty(0, self.element.dtype), *(item.ravel() for item in items)]), shapes


def _to_list(tensor: _native.Tensor) -> list[Any]:
    """In row-major order."""
    elements: list[Any] = to_array(tensor.to_host()).ravel().tolist()
    return elements


def _split(values: NDArray[Any], shapes: NDArray[Any]) -> Iterator[NDArray[Any]]:
    start = 0
    for padded in shapes.tolist():
        shape = [size for size in padded if size >= 0]
        end = start + math.prod(shape)
        yield values[start:end].reshape(shape)
        start = end


def _sequence_name(ports: list[_native.Port]) -> str | None:
    """The name of the sequence that `ports` start with, if they do."""
    stem = ports[0].name.removesuffix(".values")
    names = [port.name for port in ports[:2]]
    return stem if names == [f"{stem}.values", f"{stem}.shapes"] and ports[1].shape[1:] == [_ITEM_RANK] else None


def _map_name(ports: list[_native.Port]) -> str | None:
    """The name of the map that `ports` start with, if they do."""
    stem = ports[0].name.removesuffix(".keys")
    found = [(port.name, port.shape) for port in ports[:2]]
    return stem if found == [(f"{stem}.keys", [-1]), (f"{stem}.values", [-1])] else None


def _starts_with_optional(ports: list[_native.Port]) -> bool:
    stem, _, suffix = ports[0].name.rpartition(".")
    is_flag = suffix == "present" and not ports[0].shape and BY_NUMBER[ports[0].type].onnx_name == "bool"
    return is_flag and len(ports) > 1 and stem in (ports[1].name, _sequence_name(ports[1:]), _map_name(ports[1:]))


def _group(ports: list[_native.Port], is_optional: bool, place: int) -> Port:
    """The value whose content `ports` start with."""
    port = ports[0]
    element = BY_NUMBER[port.type]
    if (name := _sequence_name(ports)) is not None:
        return Port(name, element, [], False, True, is_optional, place)
    if (name := _map_name(ports)) is not None:
        return Port(name, BY_NUMBER[ports[1].type], [], False, False, is_optional, place, element)
    if (keys := port.map_keys()).shape != [0]:
        return Port(
            port.name, element, [], False, False, is_optional, place, BY_NUMBER[keys.type], tuple(_to_list(keys))
        )
    shape = [size if size >= 0 else port.dimension_name(axis) or None for axis, size in enumerate(port.shape)]
    if port.has_open_rank:
        return Port(port.name, element, [], port.has_default, False, is_optional, place)
    return Port(port.name, element, shape, port.has_default, False, is_optional, place, is_scalar=not shape)


def _group_all(ports: list[_native.Port]) -> list[Port]:
    grouped = []
    place = 0
    while place < len(ports):
        is_optional = _starts_with_optional(ports[place : place + 3])
        start = place + is_optional
        grouped.append(port := _group(ports[start : start + 2], is_optional, place))
        place = start + (1 if port.name == ports[start].name else 2)
    return grouped


class Ports:
    """Those of a session. Its runner comes here with whatever it cannot pass on as it is."""

    def __init__(self, session: _native.Session) -> None:
        self.inputs = _group_all(session.inputs())
        self.outputs = _group_all(session.outputs())
        self._inputs_by_name = {port.name: port for port in self.inputs}
        self._output_names = dict.fromkeys(port.name for port in self.outputs)

    def pack_absent(self, feed: dict[str, _native.Tensor]) -> None:
        """Stands in for each optional input, until it is given."""
        for port in self.inputs:
            if port.is_optional:
                port.pack(None, feed)

    def pack(self, name: str, value: Any, feed: dict[str, _native.Tensor], stream: int) -> None:
        if port := self._inputs_by_name.get(name):
            port.pack(value, feed, stream)
        else:  # The runtime refuses it, and lists the inputs.
            feed[str(name)] = to_native(name, value, None)

    def require_output(self, name: str) -> None:
        if name not in self._output_names:
            known = ", ".join(f'"{other}"' for other in self._output_names)
            raise InvalidArgument(f'the model has no output "{name}"; its outputs are: {known}')
