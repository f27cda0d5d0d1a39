"""Lets many processes share one GPU, and one at a time have it alone."""

import contextlib
import fcntl
from collections.abc import Callable, Iterator
from pathlib import Path


class Turns:
    """A readers-writer lock that prefers writers. Its file locks end with the process that holds them."""

    def __init__(self, folder: Path, on_wait: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self.folder = folder
        self.on_wait = on_wait

    @contextlib.contextmanager
    def locked(self, name: str, mode: int) -> Iterator[None]:
        with open(self.folder / name, "a") as file:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                with self.on_wait():
                    fcntl.flock(file, mode)
            try:
                yield
            finally:
                # A child process may have inherited the file.
                fcntl.flock(file, fcntl.LOCK_UN)

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        with self.locked("wanted", fcntl.LOCK_EX):
            pass
        with self.locked("gpu", fcntl.LOCK_SH):
            yield

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        with self.locked("wanted", fcntl.LOCK_SH), self.locked("gpu", fcntl.LOCK_EX):
            yield

    def is_wanted_alone(self) -> bool:
        with open(self.folder / "wanted", "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False
