"""onnxruntime's calls that concern the whole process."""

from isorun import _native
from isorun._model import set_state

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Gives this seed to every later session that has none of its own."""
    global _seed
    set_state(_native.Options(), seed, None)
    _seed = seed


def default_seed() -> int | None:
    return _seed


def get_version_string() -> str:
    """isorun's own version, which cannot be compared with those of onnxruntime."""
    return _native.version()


def set_default_logger_severity(severity: int) -> None:
    """Has nothing to do: isorun keeps no log, and reports through exceptions and Python's warnings."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has nothing to do: isorun keeps no log."""


def disable_telemetry_events() -> None:
    """Has nothing to do: isorun has no telemetry."""


def enable_telemetry_events() -> None:
    """Has nothing to do: isorun has no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Has nothing to do: isorun needs a GPU's driver, and no other library."""
