"""Makes "isorun" a backend of torch.compile where the package's entry point is not installed, and imports no torch."""

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_REGISTRY = "torch._dynamo.backends.registry"


def _register_in(registry: Any) -> None:
    from importlib.metadata import EntryPoint

    # Listed as an installed one is, so that PyTorch loads it once, when it is first asked for.
    backend = EntryPoint("isorun", "isorun._torch_backend:compile_graph", "torch_dynamo_backends")
    getattr(registry, "_BACKENDS", {}).setdefault(backend.name, backend)


class _RegistryFinder:
    """Waits for the import of PyTorch's list of backends."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != _REGISTRY or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == _REGISTRY:
                _register_in(module)

        loader.exec_module = execute_and_register
        return spec


def register_backend() -> None:
    if _REGISTRY in sys.modules:
        _register_in(sys.modules[_REGISTRY])
    else:
        sys.meta_path.insert(0, _RegistryFinder())
