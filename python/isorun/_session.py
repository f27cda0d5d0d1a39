"""Running a model."""

import copy
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from isorun import _native
from isorun._devices import Provider, devices, devices_for, provider_of
from isorun._errors import InvalidArgument
from isorun._model import ModelSource, make_options, read_model
from isorun._ports import NodeArg, Port, group_ports
from isorun._session_options import SessionOptions
from isorun._tensor import Tensor, to_array, to_native


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """What a model says about itself. What it leaves unsaid is empty, or 0."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """A model compiled for one device and loaded on it. Any number of threads may run it; they take turns.

    `device` and `threads` take precedence over onnxruntime's `providers` and `sess_options`. `dims` and `shapes` fix
    input sizes when compiling, and `cache=False` neither reads nor writes the cache of compiled models. `seed`
    fixes the random operators that have no seed of their own.
    `path_or_bytes` is onnxruntime's name for `model`. The session runs the model's first entry point.
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        device: str | None = None,
        threads: int | None = None,
        precision: str = "model",
        dims: Mapping[str, int] | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        cache: bool = True,
        seed: int | None = None,
        path_or_bytes: ModelSource | None = None,
    ) -> None:
        if sess_options is not None:
            threads = threads or sess_options.intra_op_num_threads
            # onnxruntime's own class is accepted too, but does not reveal its overrides.
            dims = {**getattr(sess_options, "_dimensions", {}), **(dims or {})}
        options = make_options(threads, precision, dims, shapes)
        options.set_device(device or (_choose_device(providers, provider_options) if providers else "cpu"))
        if not cache:
            options.set_cache("")
        if seed is not None:
            if not 0 <= seed < 2**64:
                raise InvalidArgument(f"the seed is {seed}, and must be from 0 to 2**64 - 1")
            options.set_seed(seed)
        self._adopt(_native.Session(read_model(path_or_bytes if model is None else model), options))

    def _adopt(self, native: _native.Session) -> None:
        self._native = native
        self._inputs = {port.name: port for port in group_ports(self._native.inputs())}
        self._outputs = group_ports(self._native.outputs())
        self._outputs_by_name = {port.name: port for port in self._outputs}
        self._optional_inputs = [port for port in self._inputs.values() if port.is_optional]

    @property
    def device(self) -> str:
        """The device in use, such as "cuda:0"."""
        return self._native.device

    @property
    def entry_names(self) -> list[str]:
        """The model's entry points, such as LiteRT's signatures."""
        return self._native.entry_names()

    def for_entry(self, entry: str) -> Self:
        """A session for another entry point, which shares this one's weights and variables."""
        other = copy.copy(self)
        other._adopt(self._native.for_entry(entry))
        return other

    def reset(self) -> None:
        """Gives the model's variables, which last from run to run, their initial values again."""
        self._native.reset()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """Gives the named outputs, or all of them, as NumPy arrays."""
        if run_options is not None:
            self._refuse_effects(run_options)
        return self._run(output_names, input_feed, False, to_array)

    def run_on_device(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """Like `run`, but gives Tensors that stay in the device's memory."""
        return self._run(output_names, input_feed, True, Tensor)

    def get_inputs(self) -> list[NodeArg]:
        return [port.describe() for port in self._inputs.values() if not port.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [port.describe() for port in self._inputs.values() if port.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [port.describe() for port in self._outputs]

    def get_providers(self) -> list[str]:
        return [provider_of(self.device)]

    def get_modelmeta(self) -> ModelMetadata:
        entries = dict(self._native.metadata())
        return ModelMetadata(
            producer_name=entries.get("producer", ""),
            graph_name=entries.get("graph", ""),
            graph_description=entries.get("graph_description", ""),
            domain=entries.get("domain", ""),
            description=entries.get("description", ""),
            version=int(entries.get("version", 0)),
            custom_metadata_map={
                key.removeprefix("custom."): value for key, value in entries.items() if key.startswith("custom.")
            },
        )

    def _run(
        self,
        names: Sequence[str] | None,
        values: Mapping[str, Any],
        on_device: bool,
        convert: Callable[[_native.Tensor], Any],
    ) -> list[Any]:
        outputs = [self._output(name) for name in names] if names else self._outputs
        feed: dict[str, _native.Tensor] = {}
        for optional in self._optional_inputs:
            optional.pack(None, feed)
        for name, value in values.items():
            if port := self._inputs.get(name):
                port.pack(value, feed)
            else:  # The runtime refuses it, and lists the inputs.
                feed[str(name)] = to_native(name, value, None)
        tensors = self._native.run(feed, on_device)
        return [output.unpack(tensors, convert) for output in outputs]

    def _refuse_effects(self, run_options: object) -> None:
        """Of onnxruntime's RunOptions, only these two change what a run gives."""
        if getattr(run_options, "terminate", False):
            raise InvalidArgument("the run is cancelled: run_options.terminate is set")
        # An adapter replaces initializers, and the options do not reveal whether they hold one.
        if hasattr(run_options, "add_active_adapter") and any(port.has_default for port in self._inputs.values()):
            raise InvalidArgument(
                "run_options may hold a LoRA adapter, which cannot be read from them; "
                "leave them out, and give the adapter's weights as inputs"
            )

    def _output(self, name: str) -> Port:
        if name not in self._outputs_by_name:
            known = ", ".join(f'"{other}"' for other in self._outputs_by_name)
            raise InvalidArgument(f'the model has no output "{name}"; its outputs are: {known}')
        return self._outputs_by_name[name]


def _choose_device(providers: Sequence[Provider], options: Sequence[Mapping[str, Any]] | None) -> str:
    """The first device named that is present, or else the last, whose opening then says what is missing."""
    named = devices_for(providers, options)
    known = [device for _, device in named if device is not None]
    # Listing the devices starts every driver, so it is done only where there is a choice.
    present = {"cpu:0"} if known[0] in ("cpu:0", known[-1]) else {"cpu:0", *(device.id for device in devices())}
    chosen = next((device for device in known if device in present), known[-1])
    for provider, device in itertools.takewhile(lambda entry: entry[1] != chosen, named):
        missing = f"isorun has no {provider}" if device is None else f"there is no device {device}"
        warnings.warn(f"{missing}; using the later provider {chosen}", stacklevel=3)
    return chosen
