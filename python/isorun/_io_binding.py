"""onnxruntime's IOBinding: inputs and outputs that stay bound from run to run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from isorun._copies import copy_into, device_of, on_device
from isorun._errors import InvalidArgument
from isorun._ort_value import OrtValue, device_named

if TYPE_CHECKING:
    from isorun._session import InferenceSession

_ALIGNMENT = 64


def _overlap(a: OrtValue, b: OrtValue) -> bool:
    if not (a.is_tensor() and b.is_tensor()) or device_of(a._contents) != device_of(b._contents):
        return False
    if a.device_name() == "cpu":
        return np.may_share_memory(a.numpy(), b.numpy())
    if a.device_name() != "cuda":
        return a._contents is b._contents
    return -b.tensor_size_in_bytes() < b.data_ptr() - a.data_ptr() < a.tensor_size_in_bytes()


def _can_update_in_place(source: OrtValue, buffer: OrtValue) -> bool:
    """Of two values that overlap."""
    if (source.shape(), source.data_type()) != (buffer.shape(), buffer.data_type()):
        return False
    if buffer.device_name() not in ("cpu", "cuda"):
        return True
    return source.data_ptr() == buffer.data_ptr() and buffer.data_ptr() % _ALIGNMENT == 0


class IOBinding:
    """What `InferenceSession.run_with_iobinding` reads and writes. Memory that is bound by address must outlive it."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        # A buffer, or the device on which each run makes a new tensor.
        self._outputs: dict[str, OrtValue | str] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        device = device_named(device_type, device_id)
        self.bind_ortvalue_input(name, OrtValue._at_address(device, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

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

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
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
        if isinstance(target, OrtValue):
            self._results[name] = target
        else:
            self._results.pop(name, None)

    def _run(self, session: "InferenceSession", run_options: object) -> None:
        if not self._outputs:
            raise InvalidArgument("no output is bound; call bind_output first")
        kind, index = session.device.split(":")[:2]
        reachable = ("cpu", device_named(kind, int(index)))
        feed = {
            name: value._contents if device_of(value._contents) in reachable else value.numpy()
            for name, value in self._inputs.items()
        }
        # A buffer that the run cannot write directly is filled by a copy afterwards.
        out, donated = {}, []
        for name, buffer in self._outputs.items():
            if isinstance(buffer, str) or device_of(buffer._elements) not in reachable:
                continue
            sources = [source for source, value in self._inputs.items() if _overlap(value, buffer)]
            if len(sources) == 1 and _can_update_in_place(self._inputs[sources[0]], buffer):
                feed[sources[0]] = buffer._elements
                donated.append(sources[0])
            elif sources:
                continue
            out[name] = buffer._elements

        results = session.run_on_device(list(self._outputs), feed, run_options, out=out, donate=donated)
        for (name, target), result in zip(self._outputs.items(), map(OrtValue, results), strict=True):
            if isinstance(target, str):
                self._results[name] = OrtValue(on_device(result._elements, target)) if result.is_tensor() else result
            elif name not in out:
                copy_into(target._elements, result._elements)
