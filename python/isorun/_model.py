"""Reading models, and compiling them ahead of time."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from isorun import _native
from isorun._devices import warn_of_passed_over
from isorun._errors import InvalidArgument
from isorun._frameworks import read_jax_export, starts_like_jax_export
from isorun._tensor import to_native
from isorun._torch_model import TorchModel


@runtime_checkable
class Message(Protocol):
    """An onnx.ModelProto, without the need to import onnx."""

    def SerializeToString(self) -> bytes: ...


class Module:
    """A compiled model. Save it, or give it to an InferenceSession."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native

    def __getstate__(self) -> bytes:
        """What `save` writes."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "module.isorun"))
            return path.read_bytes()

    def __setstate__(self, contents: bytes) -> None:
        self._native = _native.Model.from_bytes(contents)

    def save(self, path: str | os.PathLike[str], weights: str | os.PathLike[str] | None = None) -> None:
        """Writes a .isorun file, and to the safetensors file `weights` those that it was compiled without."""
        if weights is not None:
            if os.path.realpath(weights) == os.path.realpath(path):
                raise InvalidArgument(f"{os.fspath(path)}: the module and its weights need a file each")
            self._native.save_weights(_path_text(weights))
        self._native.save(_path_text(path))


@dataclass(frozen=True)
class ModelInParts:
    """The bytes of a model, and those of each file of its external data by location."""

    contents: bytes
    parts: Mapping[str, bytes]


ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Message | Module | TorchModel | ModelInParts
Weights = str | os.PathLike[str] | Mapping[str, Any]


def _path_text(path: str | os.PathLike[str]) -> str:
    text = os.fspath(path)
    if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in text):
        raise InvalidArgument(f"the path {text!r} is not UTF-8, or holds a NUL")
    return text


def _jax_export_in(path: str) -> bytes | None:
    # What cannot be read, or only once, is left to the library.
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with open(path, "rb") as file:
        start = file.read(8)
        return read_jax_export(start + file.read()) if starts_like_jax_export(start) else None


def read_model(model: ModelSource | None) -> _native.Model:
    if isinstance(model, Module):
        return model._native
    if isinstance(model, str | os.PathLike):
        path = _path_text(model)
        text = _jax_export_in(path)
        return _native.Model.from_bytes(text) if text else _native.Model.from_file(path)
    if isinstance(model, bytes | bytearray | memoryview):
        return _native.Model.from_bytes(read_jax_export(contents := bytes(model)) or contents)
    if isinstance(model, ModelInParts):
        parts = [(os.fsencode(location), contents) for location, contents in model.parts.items()]
        return _native.Model.from_parts(model.contents, parts)
    if isinstance(model, TorchModel):
        return _native.Model.from_bytes(model._archive())
    if isinstance(model, Message):
        return _native.Model.from_bytes(model.SerializeToString())
    if hasattr(model, "state_dict"):
        raise InvalidArgument(f"the model is PyTorch's {type(model).__name__}; give it to isorun.from_torch first")
    raise InvalidArgument(f"the model is a {type(model).__name__}; give a path, bytes, a ModelProto or a Module")


def make_options(
    threads: int | None,
    precision: str,
    dims: Mapping[str, int] | None,
    shapes: Mapping[str, Sequence[int]] | None,
    reproducible: bool = False,
    tune: bool = False,
) -> _native.Options:
    options = _native.Options()
    options.set_threads(threads or 0)
    options.set_precision(precision)
    options.set_reproducible(bool(reproducible))
    options.set_tune(bool(tune))
    for name, size in (dims or {}).items():
        options.set_dimension(name, size)
    for name, shape in (shapes or {}).items():
        options.set_shape(name, shape)
    return options


def set_state(options: _native.Options, seed: int | None, weights: Weights | None) -> None:
    if seed is not None:
        if not 0 <= seed < 2**64:
            raise InvalidArgument(f"the seed is {seed}, and must be from 0 to 2**64 - 1")
        options.set_seed(seed)
    if isinstance(weights, Mapping):
        options.set_weights({str(name): to_native(name, value, None) for name, value in weights.items()}, "")
    elif weights is not None:
        if not isinstance(weights, str | os.PathLike) or not os.fspath(weights):
            raise InvalidArgument(f"the weights are {weights!r:.40}; give the path of a file, or tensors by name")
        options.set_weights({}, _path_text(weights))


def compile(
    model: ModelSource,
    targets: str | Sequence[str] = "cpu",
    *,
    threads: int | None = None,
    precision: str = "model",
    reproducible: bool = False,
    tune: bool = False,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    embed_weights: bool = True,
) -> Module:
    """Compiles a model as `isorun compile` does. A target with a profile, such as "cuda:sm_90", needs no device."""
    names = [targets] if isinstance(targets, str) else list(targets)
    warn_of_passed_over(*names)
    options = make_options(threads, precision, dims, shapes, reproducible, tune)
    if not embed_weights:
        options.set_weights({}, "")
    return Module(read_model(model).compile(names, options))
