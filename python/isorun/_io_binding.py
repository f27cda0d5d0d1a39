"""onnxruntime's IOBinding: inputs and outputs that stay bound from run to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from isorun._copies import copy_into, device_of, on_device
from isorun._errors import InvalidArgument
from isorun._ort_value import OrtValue, device_named

if TYPE_CHECKING:
    from isorun._session import InferenceSession

_ALIGNMENT = 64


def _extent(value: OrtValue) -> tuple[object, int, int]:
    """An address space, and the start and end of the value's memory there."""
    contents = value._contents
    if not value.is_tensor():
        return None, 0, 0
    if isinstance(contents, np.ndarray):
        return "cpu", contents.ctypes.data, contents.ctypes.data + contents.nbytes
    if value.device_name() != "cuda":
        return id(contents), 0, 1
    start = value.data_ptr()
    return contents.device, start, start + value.tensor_size_in_bytes()


def _can_update_in_place(source: OrtValue, buffer: OrtValue) -> bool:
    """Of two values that overlap."""
    if (source.shape(), source.data_type()) != (buffer.shape(), buffer.data_type()):
        return False
    if buffer.device_name() not in ("cpu", "cuda"):
        return True
    return source.data_ptr() == buffer.data_ptr() and buffer.data_ptr() % _ALIGNMENT == 0


@dataclass(frozen=True, slots=True)
class _Plan:
    """The arguments of a run on `device`, which hold until something else is bound."""

    device: str
    feed: dict[str, Any]
    # The inputs on other devices, which each run fetches.
    distant: list[str]
    # A buffer that the run cannot write directly is left out, and filled by a copy afterwards.
    out: dict[str, Any]
    donated: list[str]


def _plan_for(device: str, inputs: dict[str, OrtValue], outputs: dict[str, OrtValue | str]) -> _Plan:
    kind, index = device.split(":")[:2]
    reachable = ("cpu", device_named(kind, int(index)))
    feed = {name: value._contents for name, value in inputs.items()}
    plan = _Plan(device, feed, [name for name in feed if device_of(feed[name]) not in reachable], {}, [])
    buffers = {name: x for name, x in outputs.items() if not isinstance(x, str) and device_of(x._elements) in reachable}
    extents = [(name, *_extent(value)) for name, value in inputs.items()] if buffers else []
    for name, buffer in buffers.items():
        space, start, end = _extent(buffer)
        sources = [
            other for other, at, low, high in extents if low < end and start < high and low < high and at == space
        ]
        if len(sources) == 1 and _can_update_in_place(inputs[sources[0]], buffer):
            feed[sources[0]] = buffer._elements
            plan.donated.append(sources[0])
        elif sources:
            continue
        plan.out[name] = buffer._elements
    return plan


class IOBinding:
    """What `InferenceSession.run_with_iobinding` reads and writes. Memory that is bound by address must outlive it."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        # A buffer, or the device on which each run makes a new tensor.
        self._outputs: dict[str, OrtValue | str] = {}
        self._results: dict[str, OrtValue] = {}
        self._plan: _Plan | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        device = device_named(device_type, device_id)
        self.bind_ortvalue_input(name, OrtValue._at_address(device, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue
        self._plan = None

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new tensor on the device."""
        device = device_named(device_type, device_id)
        if buffer_ptr is None:
            self._bind_output(name, device)
        elif element_type is None or shape is None:
            raise InvalidArgument(f'the buffer for output "{name}" needs an element_type and a shape')
        else:
            self._bind_output(name, OrtValue._at_address(device, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue)

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()
        self._plan = None

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._plan = None
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to do: a run reads CUDA memory after the work that is queued on the default stream."""

    def synchronize_outputs(self) -> None:
        """Has nothing to do: the outputs are complete when `run_with_iobinding` returns."""

    def get_outputs(self) -> list[OrtValue]:
        """In the order of their binding."""
        if missing := self._outputs.keys() - self._results.keys():
            raise InvalidArgument(f'output "{min(missing)}" has no value yet; call run_with_iobinding first')
        return [self._results[name] for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [np.array(value) if value.is_tensor() else value._contents for value in self.get_outputs()]

    def _bind_output(self, name: str, target: OrtValue | str) -> None:
        self._session._ports.require_output(name)
        self._outputs[name] = target
        self._plan = None
        if isinstance(target, OrtValue):
            self._results[name] = target
        else:
            self._results.pop(name, None)

    def _run(self, session: "InferenceSession", run_options: object) -> None:
        if not self._outputs:
            raise InvalidArgument("no output is bound; call bind_output first")
        plan = self._plan
        if plan is None or plan.device != session.device:
            plan = self._plan = _plan_for(session.device, self._inputs, self._outputs)
        feed = plan.feed | {name: self._inputs[name].numpy() for name in plan.distant} if plan.distant else plan.feed
        results = session.run_on_device(list(self._outputs), feed, run_options, out=plan.out, donate=plan.donated)
        for (name, target), result in zip(self._outputs.items(), results, strict=True):
            if name in plan.out:
                continue
            value = OrtValue(result)
            if isinstance(target, str):
                self._results[name] = OrtValue(on_device(value._elements, target)) if value.is_tensor() else value
            else:
                copy_into(target._elements, value._elements)
