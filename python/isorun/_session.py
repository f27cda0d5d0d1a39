"""Running a model."""

import copy
import itertools
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from isorun import _native
from isorun._devices import Provider, devices, devices_for, provider_of
from isorun._errors import Cancelled, InvalidArgument
from isorun._model import ModelSource, Weights, make_options, read_model, set_state
from isorun._ports import NodeArg, Port, group_ports
from isorun._session_options import RunOptions, SessionOptions
from isorun._tensor import Tensor, stream_handle, to_array, to_destination, to_native
from isorun._torch_model import TorchModel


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
    """A model compiled for one device and loaded on it. Any number of threads may run it at once.

    `device` and `threads` take precedence over onnxruntime's `providers` and `sess_options`. `dims` and `shapes` fix
    input sizes when compiling, and `cache=False` neither reads nor writes the cache of compiled models. `seed`
    fixes the random operators that have no seed of their own. `weights`, a safetensors or .npz file or tensors by name,
    replace the model's own with no new compile.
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
        weights: Weights | None = None,
        path_or_bytes: ModelSource | None = None,
    ) -> None:
        if sess_options is not None:
            threads = threads or sess_options.intra_op_num_threads
            # onnxruntime's own class is accepted too, but does not reveal its overrides.
            dims = {**getattr(sess_options, "_dimensions", {}), **(dims or {})}
        options = make_options(threads, precision, dims, shapes)
        device = device or (_choose_device(providers, provider_options) if providers else "cpu")
        options.set_device(device)
        if isinstance(model, TorchModel) and isinstance(weights, Mapping | None):
            model, own = model._graph_and_weights(device)
            weights = {**own, **(weights or {})}
        if not cache:
            options.set_cache("")
        set_state(options, seed, weights)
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

    def clone(self, *, seed: int | None = None, weights: Weights | None = None) -> Self:
        """A session over the same code and weights with its own variables. `weights` sets inputs that have defaults."""
        options = _native.Options()
        set_state(options, seed, weights)
        other = copy.copy(self)
        other._adopt(self._native.clone(options))
        return other

    def wait(self) -> None:
        """Waits for the runs that were queued on streams, and raises any failure that has not been raised yet."""
        self._native.wait()

    def reset(self) -> None:
        """Gives the model's variables, which last from run to run, their initial values again."""
        self._native.reset()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        out: Mapping[str, Any] | None = None,
        donate: Collection[str] = (),
        donate_variables: bool = False,
        stream: object = None,
    ) -> list[Any]:
        """Gives the named outputs, or all of them, as NumPy arrays.

        `out` has buffers to write outputs into, by name. The run may take the memory of the inputs that `donate` names,
        and with `donate_variables` that of the model's variables. `stream` is a CUDA stream to run on.
        """
        return self._run(output_names, input_feed, False, run_options, out, donate, donate_variables, stream)

    def run_on_device(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        out: Mapping[str, Any] | None = None,
        donate: Collection[str] = (),
        donate_variables: bool = False,
        stream: object = None,
    ) -> list[Any]:
        """Like `run`, but gives Tensors that stay in the device's memory, and does not wait for a run on a `stream`."""
        return self._run(output_names, input_feed, True, run_options, out, donate, donate_variables, stream)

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
        run_options: object,
        out: Mapping[str, Any] | None,
        donate: Collection[str],
        donate_variables: bool,
        stream: object,
    ) -> list[Any]:
        outputs = [self._output(name) for name in names] if names else self._outputs
        handle = 0 if stream is None else stream_handle(stream)
        feed: dict[str, _native.Tensor] = {}
        for optional in self._optional_inputs:
            optional.pack(None, feed)
        for name, value in values.items():
            if port := self._inputs.get(name):
                port.pack(value, feed, handle)
            else:  # The runtime refuses it, and lists the inputs.
                feed[str(name)] = to_native(name, value, None)
        convert = Tensor if on_device else to_array
        if run_options is None and not (out or donate or donate_variables or handle):
            tensors = self._native.run(feed, on_device)
            return [output.unpack(tensors, convert) for output in outputs]

        out = out or {}
        donated = {donate} if isinstance(donate, str) else set(donate)
        if missing := donated - values.keys():
            raise InvalidArgument(f'"{min(missing)}" is donated, but is not among the inputs given')
        self._refuse_effects(run_options)
        stop = run_options._stop if isinstance(run_options, RunOptions) else None
        destinations = self._destinations(out, handle)
        tensors = self._native.execute(feed, on_device, donated, bool(donate_variables), destinations, handle, stop)
        return [out[output.name] if output.name in out else output.unpack(tensors, convert) for output in outputs]

    def _destinations(self, out: Mapping[str, Any], stream: int) -> list[_native.Tensor | None]:
        by_place = {}
        for name, value in out.items():
            port = self._output(name)
            if not port.is_tensor:
                raise InvalidArgument(f'output "{name}" is {port.describe().type}, and so cannot be given a buffer')
            by_place[port.place] = to_destination(name, value, stream)
        return [by_place.get(place) for place in range(max(by_place, default=-1) + 1)]

    def _refuse_effects(self, run_options: object) -> None:
        """Of onnxruntime's RunOptions, only these two change what a run gives."""
        if getattr(run_options, "terminate", False):
            raise Cancelled("the run is cancelled: run_options.terminate is set")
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
