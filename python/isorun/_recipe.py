"""How a session was made, so that it can be made again: after pickling, or for other providers."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from isorun._errors import InvalidArgument
from isorun._model import Message

if TYPE_CHECKING:
    from isorun._session import InferenceSession


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if path.is_file() else None


class _LocalFile:
    """A file that a session has read. Pickling sends its contents along."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._stamp = _stamp(self.path)

    def require_unchanged(self) -> None:
        if self._stamp is None or _stamp(self.path) != self._stamp:
            raise InvalidArgument(f"{self.path}: the file is gone, or has changed since the session read it")

    def __reduce__(self) -> tuple[Any, ...]:
        self.require_unchanged()
        return _receive_file, (self.path, self.path.read_bytes())


@dataclass(frozen=True)
class _SentFile:
    """The contents of a file that this machine does not have."""

    name: str
    contents: bytes


def _receive_file(path: Path, contents: bytes) -> _LocalFile | _SentFile:
    """The same file, if it is here, brings its external data and its entry in the cache."""
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size == len(contents) and path.read_bytes() == contents:
            return _LocalFile(path)
    return _SentFile(path.name, contents)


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
            path = Path(folder, source.name)
            path.write_bytes(source.contents)
            yield path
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

    def changed(self, **keywords: Any) -> Self:
        return replace(self, keywords=self.keywords | _own_copy(keywords))

    def cloned(self, seed: int | None, weights: Any) -> Self:
        return replace(self, clones=(*self.clones, (seed, _remember(weights))))

    def follow(self, make: "type[InferenceSession]") -> "InferenceSession":
        # As bytes, a model is not entered in the cache under a path that is about to vanish.
        source = self.model.contents if isinstance(self.model, _SentFile) else self.model
        with _recall(source) as model, _recall(self.weights) as weights:
            session = make(model, weights=weights, **self.keywords)
        for seed, remembered in self.clones:
            with _recall(remembered) as weights:
                session = session.clone(seed=seed, weights=weights)
        return session if self.entry is None else session.for_entry(self.entry)
