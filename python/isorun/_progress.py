"""A progress bar on standard error."""

import shutil
import sys
from typing import Self


class ProgressBar:
    """Redraws one line, and wipes it at the end."""

    def __init__(self) -> None:
        self._shown = ""

    def update(self, stage: str, done: int, total: int) -> None:
        percent = 100 * done // max(total, 1)
        filled = percent // 4
        self._draw(f"{stage:<16} [{'#' * filled:<25}] {percent:3}%"[: shutil.get_terminal_size().columns - 1])

    def _draw(self, line: str) -> None:
        if line != self._shown:
            print(f"\r{line:<{len(self._shown)}}\r", end="", file=sys.stderr, flush=True)
        self._shown = line

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._draw("")
