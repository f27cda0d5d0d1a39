"""The backend of `torch.compile(module, backend="isorun")`."""

import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from isorun import _native
from isorun._devices import warn_of_passed_over
from isorun._errors import InvalidArgument
from isorun._model import make_options
from isorun._torch_call import Caller, dense, wrap
from isorun._torch_memory import as_weight
from isorun._torch_signature import signature_of
from isorun._torch_trace import Trace, example_of, trace

_OPTIONS = ("device", "freeze", "precision", "threads")
# A buffer that has changed before so many calls in a row becomes an input.
_MOST_CHANGES_IN_A_ROW = 3

_sessions_made = itertools.count()


@dataclass(frozen=True)
class _Settings:
    device: str
    precision: str
    threads: int | None
    # The CUDA device that holds the graph's tensors.
    gpu: int | None
    # Whether the user has promised that PyTorch counts every change to a weight.
    is_frozen: bool


def _settings_for(traced: Trace, options: Mapping[str, Any]) -> _Settings:
    if unknown := options.keys() - set(_OPTIONS):
        raise InvalidArgument(f'isorun has no option "{min(unknown)}"; its options are: {", ".join(_OPTIONS)}')
    examples = map(example_of, traced.module.graph.nodes)
    gpus = {x.device.index for x in examples if isinstance(x, torch.Tensor) and x.device.type == "cuda"}
    if len(gpus) > 1:
        raise InvalidArgument(f"the graph has tensors on GPUs {sorted(gpus)}, and isorun runs a graph on one device")
    gpu = gpus.pop() if gpus else None
    if not isinstance(is_frozen := options.get("freeze", False), bool):
        raise InvalidArgument(f'the option "freeze" is {is_frozen!r}, and must be True or False')
    if gpu is None:
        threads = options.get("threads", torch.get_num_threads())
        return _Settings(options.get("device", "cpu"), options.get("precision", "model"), threads, None, is_frozen)
    device = f"cuda:{gpu}"
    if options.get("device", device) not in ("cuda", device):
        raise InvalidArgument(f'the tensors are on {device}; move them to the CPU to run on "{options["device"]}"')
    precision = "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "model"
    return _Settings(device, options.get("precision", precision), options.get("threads"), gpu, is_frozen)


def _weight_places(traced: Trace, settings: _Settings, inputs: Sequence[Any]) -> set[int]:
    """The modules' parameters and buffers that the graph only reads, if they are to be packed."""
    # Nothing but their elements tells of a write through an address, and the host would wait to read a GPU's.
    if settings.gpu is not None and not settings.is_frozen:
        return set()

    def is_buffer(value: Any) -> bool:
        # A decoder's cache is one too, and in inference mode nothing counts its changes.
        is_static = getattr(value, "_dynamo_static_input_type", None) == "unguarded"
        return is_static and not (settings.is_frozen and value.is_inference())

    places = {
        place
        for place, value in enumerate(inputs)
        if isinstance(value, torch.nn.Parameter) or is_buffer(value)
        if all(isinstance(size, int) for size in example_of(traced.placeholders[place]).shape) and value.numel() > 0
    } - traced.mutated
    return places if any(isinstance(inputs[at], torch.nn.Parameter) for at in places) else set()


@dataclass(slots=True)
class _Binding:
    """A session, and what tells the tensors that it took its weights from."""

    session: _native.Session
    fingerprints: bytes
    # While the storages of frozen weights live, no other tensor can have their addresses.
    storages: list[Any]
    changes_in_a_row: int = 0


class _Program:
    """A graph that is compiled for one choice of weights, with a session for each module that has called it."""

    def __init__(self, traced: Trace, settings: _Settings, weights: set[int], arguments: tuple[Any, ...]) -> None:
        self.weights = weights
        self._settings = settings
        self._signature = signature_of(traced, weights)
        self._places = [argument.place for argument in self._signature.weights]
        versioned = [(place, not arguments[place].is_inference()) for place in self._places]
        threads = settings.threads or os.cpu_count() or 1
        self.fingerprints_of = _native.Fingerprinter(torch.Tensor, versioned, not settings.is_frozen, threads).take
        parameters = [place for place in self._places if isinstance(arguments[place], torch.nn.Parameter)]
        self._owners = parameters[:1] + parameters[-1:]
        self.bindings: dict[tuple[int, ...], _Binding] = {}

        options, _held = self._options(arguments)
        options.set_precision(settings.precision)
        self._module = _native.Model.from_bytes(self._signature.graph).compile([settings.device], options)
        session = self.bind(arguments).session
        caller = Caller(self._signature, [port.name for port in session.outputs()], settings.gpu)
        self.call = functools.partial(caller.feeder.call, caller)
        # A GPU can start while the host looks at the weights, since results from old ones are only dropped.
        self.starts_early = settings.gpu is not None and not caller.changes_arguments
        variables = dict(session.metadata()).get("variables", "").split()
        # Batch norm changes its running statistics, though its schema does not say so.
        self.changed_weights = {argument.place for argument in self._signature.weights if argument.name in variables}

    def key_of(self, arguments: tuple[Any, ...]) -> tuple[int, ...]:
        owners = self._owners
        return (id(arguments[owners[0]]), id(arguments[owners[1]])) if owners else ()

    def changed_places(self, binding: _Binding, arguments: tuple[Any, ...]) -> set[int]:
        old, new = (memoryview(x).cast("Q") for x in (binding.fingerprints, self.fingerprints_of(arguments)))
        return {place for place, was, now in zip(self._places, old, new, strict=True) if was != now}

    def bind(self, arguments: tuple[Any, ...]) -> _Binding:
        key = self.key_of(arguments)
        if self.bindings.pop(key, None) is None:
            for place in self._owners:
                weakref.finalize(arguments[place], _forget, weakref.ref(self), key).atexit = False
        fingerprints = self.fingerprints_of(arguments)
        storages = [arguments[place].untyped_storage() for place in self._places if self._settings.is_frozen]
        options, _held = self._options(arguments)
        options.set_device(self._settings.device)
        warn_of_passed_over(self._settings.device)
        options.set_seed(hash((torch.initial_seed(), next(_sessions_made))) % 2**64)
        if self._settings.gpu is not None:
            torch.cuda.current_stream(self._settings.gpu).synchronize()
        binding = self.bindings[key] = _Binding(_native.Session(self._module, options), fingerprints, storages)
        return binding

    def _options(self, arguments: tuple[Any, ...]) -> tuple[_native.Options, object]:
        """Also gives what must live while they are used."""
        tensors = {weight.name: dense(arguments[weight.place], weight.order) for weight in self._signature.weights}
        tensors |= self._signature.constants
        tensors = {name: as_weight(tensor) for name, tensor in tensors.items()}
        options = make_options(self._settings.threads, "model", None, None)
        options.set_weights({name: wrap(tensor) for name, tensor in tensors.items()}, "")
        return options, tensors


def _forget(program: "weakref.ref[_Program]", key: tuple[int, ...]) -> None:
    if owner := program():
        owner.bindings.pop(key, None)


class _CompiledGraph:
    def __init__(self, traced: Trace, settings: _Settings, inputs: Sequence[Any]) -> None:
        self._traced = traced
        self._settings = settings
        self._lock = threading.Lock()
        self._compile(_weight_places(traced, settings, inputs), tuple(inputs))

    def _compile(self, weights: set[int], arguments: tuple[Any, ...]) -> None:
        program = _Program(self._traced, self._settings, weights, arguments)
        if program.changed_weights:
            program = _Program(self._traced, self._settings, weights - program.changed_weights, arguments)
        self._program = program

    def run(self, *arguments: Any) -> list[Any]:
        program = self._program
        binding = program.bindings.get(program.key_of(arguments))
        results = program.call(binding.session, arguments) if program.starts_early and binding is not None else None
        if binding is None or (program.weights and program.fingerprints_of(arguments) != binding.fingerprints):
            (program, binding), results = self._bind_again(arguments), None
        else:
            binding.changes_in_a_row = 0
        if results is None:
            results = program.call(binding.session, arguments)
        if self._traced.grad_mode is not None:
            torch.set_grad_enabled(self._traced.grad_mode)
        return results

    def _bind_again(self, arguments: tuple[Any, ...]) -> tuple[_Program, _Binding]:
        with self._lock:
            program = self._program
            old = program.bindings.get(program.key_of(arguments))
            changes = old.changes_in_a_row + 1 if old else 0
            weights = set(program.weights)
            if old and changes >= _MOST_CHANGES_IN_A_ROW:
                changed = program.changed_places(old, arguments)
                weights -= {place for place in changed if not isinstance(arguments[place], torch.nn.Parameter)}
            if weights != program.weights:
                self._compile(weights, arguments)
            binding = self._program.bind(arguments)
            binding.changes_in_a_row = changes
            return self._program, binding


def compile_graph(
    module: Any, inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., list[Any]]:
    """Every `mode` of torch.compile gives the same code."""
    traced = trace(module, inputs)
    compiled = _CompiledGraph(traced, _settings_for(traced, options or {}), inputs)
    return compiled.run
