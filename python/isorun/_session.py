"""Running a model."""

import copy
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from isorun import _native
from isorun._devices import Provider, choose_device, providers_of, warn_of_passed_over
from isorun._environment import default_seed
from isorun._errors import Cancelled, Error, InvalidArgument
from isorun._io_binding import IOBinding
from isorun._model import ModelSource, Module, Weights, make_options, read_model, set_state
from isorun._ort_value import OrtValue
from isorun._ports import NodeArg, Ports
from isorun._recipe import Recipe, snapshot
from isorun._session_options import RunOptions, SessionOptions
from isorun._tensor import Tensor, stream_handle
from isorun._torch_model import TorchModel
from isorun._trace_file import TraceFile
from isorun._types import DLPACK_NUMBERS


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
        reproducible: bool = False,
        tune: bool = False,
        dims: Mapping[str, int] | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        cache: bool = True,
        seed: int | None = None,
        weights: Weights | None = None,
        path_or_bytes: ModelSource | None = None,
    ) -> None:
        model = snapshot(path_or_bytes if model is None else model)
        seed = default_seed() if seed is None else seed
        if initializers := getattr(sess_options, "_initializers", None):
            if weights is not None:
                raise InvalidArgument("give weights either as `weights` or as initializers of `sess_options`")
            weights = initializers
        self._session_options = copy.copy(sess_options) if isinstance(sess_options, SessionOptions) else None
        if sess_options is not None:
            threads = threads or sess_options.intra_op_num_threads
            # onnxruntime's own class is accepted too, but does not reveal its overrides.
            dims = {**getattr(sess_options, "_dimensions", {}), **(dims or {})}
        placement = {"providers": providers, "provider_options": provider_options, "device": device, "threads": threads}
        compiling = {
            "precision": precision,
            "reproducible": reproducible,
            "tune": tune,
            "dims": dims,
            "shapes": shapes,
            "cache": cache,
        }
        self._recipe = Recipe.of(model, weights, seed=seed, **placement, **compiling)
        options = make_options(threads, precision, dims, shapes, reproducible, tune)
        device = device or (choose_device(providers, provider_options) if providers else "cpu")
        options.set_device(device)
        warn_of_passed_over(device)
        if isinstance(model, TorchModel) and isinstance(weights, Mapping | None):
            model, own = model._graph_and_weights(device)
            weights = {**own, **(weights or {})}
        if not cache:
            options.set_cache("")
        set_state(options, seed, weights)
        trace_prefix = sess_options.profile_file_prefix if sess_options and sess_options.enable_profiling else None
        options.set_trace(trace_prefix is not None)
        source = read_model(model)
        self._adopt(_native.Session(source, options))
        self._recipe.note_source_files(self._native.source_files())
        self._trace_file = None if trace_prefix is None else TraceFile(self._native, trace_prefix)
        if path := getattr(sess_options, "optimized_model_filepath", ""):
            if weights is not None:
                raise InvalidArgument("optimized_model_filepath cannot hold replaced weights; use isorun.compile")
            Module(source.compile([self.device], options)).save(path)

    def __getstate__(self) -> dict[str, Any]:
        """The model and the options, from which unpickling makes a new session. Its variables start afresh."""
        loaded = ("_native", "_ports", "_runner", "_trace_file")
        return {name: value for name, value in vars(self).items() if name not in loaded}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _trace_file=None)
        self._adopt(self._recipe.follow(InferenceSession)._native)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def _adopt(self, native: _native.Session) -> None:
        self._native = native
        self._ports = Ports(native)
        self._runner = _native.Runner(native, self._ports, Tensor, DLPACK_NUMBERS)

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
        other._recipe = replace(self._recipe, entry=entry)
        return other

    def clone(self, *, seed: int | None = None, weights: Weights | None = None) -> Self:
        """A session over the same code and weights with its own variables. `weights` sets inputs that have defaults."""
        options = _native.Options()
        set_state(options, seed, weights)
        other = copy.copy(self)
        other._adopt(self._native.clone(options))
        other._recipe = self._recipe.cloned(seed, weights)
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
        if run_options is None and stream is None and not (out or donate or donate_variables):
            return self._runner.run(output_names, input_feed, False)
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
        if run_options is None and stream is None and not (out or donate or donate_variables):
            return self._runner.run(output_names, input_feed, True)
        return self._run(output_names, input_feed, True, run_options, out, donate, donate_variables, stream)

    def run_with_ort_values(
        self, output_names: Sequence[str] | None, input_dict_ort_values: Mapping[str, Any], run_options: object = None
    ) -> list[OrtValue]:
        """Like `run`, but gives OrtValues, which are on the host."""
        return [OrtValue(output) for output in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: object = None,
    ) -> None:
        """Runs on a new thread, which calls `callback` with the outputs, `user_data`, and any error's message."""

        def work(feed: dict[str, Any]) -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Error as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work, args=(dict(input_feed),)).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return [port.describe() for port in self._ports.inputs if not port.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [port.describe() for port in self._ports.inputs if port.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [port.describe() for port in self._ports.outputs]

    def get_providers(self) -> list[str]:
        return providers_of(self.device, self._recipe.keywords["providers"])

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Only those that take effect."""
        options = {"device_id": self.device.split(":")[1]}
        return {name: {} if name == "CPUExecutionProvider" else dict(options) for name in self.get_providers()}

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Loads the model again, on the device that they name. Its variables start afresh, and it is not traced."""
        recipe = self._recipe.changed(providers=providers, provider_options=provider_options, device=None)
        self._adopt(recipe.follow(InferenceSession)._native)
        self._recipe = recipe

    def get_session_options(self) -> SessionOptions:
        return self._session_options or SessionOptions(intra_op_num_threads=self._recipe.keywords["threads"] or 0)

    def disable_fallback(self) -> None:
        """Has nothing to do: a run that fails is never tried again on another device."""

    def end_profiling(self) -> str:
        """Stops the recording of `enable_profiling`, writes the timeline and gives its path. With none, gives ""."""
        return "" if self._trace_file is None else self._trace_file.write()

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
        handle = 0 if stream is None else stream_handle(stream)
        donated = stop = None
        if donate:
            donated = {donate} if isinstance(donate, str) else set(donate)
            if missing := donated - values.keys():
                raise InvalidArgument(f'"{min(missing)}" is donated, but is not among the inputs given')
        if run_options is not None:
            self._refuse_effects(run_options)
            stop = run_options._stop if isinstance(run_options, RunOptions) else None
        return self._runner.execute(
            names, values, on_device, out or None, donated, bool(donate_variables), handle, stop
        )

    def _refuse_effects(self, run_options: object) -> None:
        """Of onnxruntime's RunOptions, only these two change what a run gives."""
        if getattr(run_options, "terminate", False):
            raise Cancelled("the run is cancelled: run_options.terminate is set")
        # An adapter replaces initializers, and the options do not reveal whether they hold one.
        if hasattr(run_options, "add_active_adapter") and any(port.has_default for port in self._ports.inputs):
            raise InvalidArgument(
                "run_options may hold a LoRA adapter, which cannot be read from them; "
                "leave them out, and give the adapter's weights as inputs"
            )
