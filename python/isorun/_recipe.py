"""How a session was made, so that it can be made again: after pickling, or for other providers."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from isorun._errors import InvalidArgument
from isorun._model import Message, ModelInParts

if TYPE_CHECKING:
    from isorun._session import InferenceSession


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if path.is_file() else None


class _LocalFile:
    """A file that a session has read, with any external data of its own. Pickling sends their contents along."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        if os.path.isdir(self.path):
            self.path /= "config.json"
        self._stamp = _stamp(self.path)
        self._parts: dict[str, _LocalFile] = {}

    def add_parts(self, locations: Iterable[str]) -> None:
        self._parts |= {location: _LocalFile(self.path.parent / location) for location in locations}

    def require_unchanged(self) -> None:
        for file in self, *self._parts.values():
            if file._stamp is None or _stamp(file.path) != file._stamp:
                raise InvalidArgument(f"{file.path}: the file is gone, or has changed since the session read it")

    def __reduce__(self) -> tuple[Any, ...]:
        self.require_unchanged()
        parts = {location: part.path.read_bytes() for location, part in self._parts.items()}
        return _receive_file, (self.path, self.path.read_bytes(), parts)


@dataclass(frozen=True)
class _SentFile:
    """The contents of a file that this machine does not have, and of those that it needs beside it."""

    name: str
    contents: bytes
    parts: Mapping[str, bytes] = field(default_factory=dict)


def _holds(path: Path, contents: bytes) -> bool:
    try:
        return path.is_file() and path.stat().st_size == len(contents) and path.read_bytes() == contents
    except OSError:
        return False


def _receive_file(path: Path, contents: bytes, parts: dict[str, bytes]) -> _LocalFile | _SentFile | ModelInParts:
    """The same files, if they are all here, bring their entry in the cache."""
    local = _LocalFile(path)
    local.add_parts(parts)
    if _holds(path, contents) and all(_holds(path.parent / location, part) for location, part in parts.items()):
        return local
    # Only ONNX's external data can be read from memory.
    is_checkpoint = path.name == "config.json" or path.suffix == ".gguf"
    return ModelInParts(contents, parts) if parts and not is_checkpoint else _SentFile(path.name, contents, parts)


class _ForgottenWeights:
    """Tensors that were given by name. They are the caller's, who may have changed or freed them since."""

    def refuse(self) -> InvalidArgument:
        return InvalidArgument(
            "the session cannot be pickled or made again, since it does not keep weights that are given as tensors; "
            "give them as a file, or make a new session from the model and the weights"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        raise self.refuse()


def _remember(source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        return _LocalFile(source)
    if isinstance(source, Mapping):
        return _ForgottenWeights() if source else {}
    return source


@contextlib.contextmanager
def _recall(source: Any) -> Iterator[Any]:
    if isinstance(source, _ForgottenWeights):
        raise source.refuse()
    if isinstance(source, _LocalFile):
        source.require_unchanged()
        yield source.path
    elif isinstance(source, _SentFile):
        with tempfile.TemporaryDirectory() as folder:
            for name, contents in {source.name: source.contents, **source.parts}.items():
                Path(folder, name).write_bytes(contents)
            yield Path(folder, source.name)
    else:
        yield source


def _own_copy(value: Any) -> Any:
    """Of an argument, in containers that can be pickled."""
    if isinstance(value, Mapping):
        return {key: _own_copy(item) for key, item in value.items()}
    return tuple(map(_own_copy, value)) if isinstance(value, list | tuple) else value


def snapshot(model: Any) -> Any:
    """The model in a form that its owner cannot change."""
    if isinstance(model, bytearray | memoryview):
        return bytes(model)
    return model.SerializeToString() if isinstance(model, Message) else model


@dataclass(frozen=True)
class Recipe:
    model: Any
    weights: Any
    # The other arguments of InferenceSession.
    keywords: dict[str, Any]
    # The seed and weights of each call of `clone` since.
    clones: tuple[tuple[int | None, Any], ...] = ()
    entry: str | None = None

    @classmethod
    def of(cls, model: Any, weights: Any, **keywords: Any) -> Self:
        return cls(_remember(model), _remember(weights), _own_copy(keywords))

    def note_source_files(self, paths: Sequence[bytes]) -> None:
        """They are known once the model has been read: its own, and then those of its external data."""
        if isinstance(self.model, _LocalFile) and paths:
            model, *parts = (Path(os.fsdecode(path)) for path in paths)
            self.model.add_parts(os.path.relpath(part, model.parent) for part in parts)

    def changed(self, **keywords: Any) -> Self:
        return replace(self, keywords=self.keywords | _own_copy(keywords))

    def cloned(self, seed: int | None, weights: Any) -> Self:
        return replace(self, clones=(*self.clones, (seed, _remember(weights))))

    def follow(self, make: "type[InferenceSession]") -> "InferenceSession":
        # As bytes, a model is not entered in the cache under a path that is about to vanish.
        source = self.model.contents if isinstance(self.model, _SentFile) and not self.model.parts else self.model
        with _recall(source) as model, _recall(self.weights) as weights:
            session = make(model, weights=weights, **self.keywords)
        for seed, remembered in self.clones:
            with _recall(remembered) as weights:
                session = session.clone(seed=seed, weights=weights)
        return session if self.entry is None else session.for_entry(self.entry)
