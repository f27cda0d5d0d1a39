"""The file that SessionOptions.enable_profiling asks for."""

import os
import weakref
from datetime import datetime
from pathlib import Path

from isorun import _native


def _write(session: _native.Session, path: Path, process: int) -> None:
    # The child of a fork would write over its parent's file.
    if os.getpid() == process:
        path.write_text(session.end_trace(), encoding="utf-8")


class TraceFile:
    """It is written once: on request, or else when the last session that holds it ends."""

    def __init__(self, session: _native.Session, prefix: str) -> None:
        self._path = Path(f"{prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json").absolute()
        self._write_once = weakref.finalize(self, _write, session, self._path, os.getpid())

    def write(self) -> str:
        self._write_once()
        return str(self._path)
