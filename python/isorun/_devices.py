"""This machine's devices, and onnxruntime's names for them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from isorun import _native
from isorun._errors import InvalidArgument

Provider = str | tuple[str, Mapping[str, Any]]

_PROVIDER_KINDS = {
    "CUDAExecutionProvider": "cuda",
    "ROCMExecutionProvider": "hip",
    "MetalExecutionProvider": "metal",
    "VulkanExecutionProvider": "vulkan",
    "CPUExecutionProvider": "cpu",
}


@dataclass(frozen=True)
class Device:
    """A device that a session can use: pass its `id`."""

    id: str
    name: str
    vendor: str
    driver: str
    software: bool
    memory_bytes: int


def devices() -> list[Device]:
    """The devices of this machine, as `isorun devices` lists them."""
    return [
        Device(item["id"], item["name"], item["vendor"], item["driver"], item["software"], item["memory_bytes"])
        for item in json.loads(_native.devices_json())["devices"]
    ]


def get_available_providers() -> list[str]:
    """The providers that stand for this machine's real devices, fastest first."""
    kinds = {device.id.partition(":")[0] for device in devices() if not device.software}
    return [provider for provider, kind in _PROVIDER_KINDS.items() if kind in kinds]


def provider_of(device: str) -> str:
    kind = device.partition(":")[0]
    return next((name for name, known in _PROVIDER_KINDS.items() if known == kind), "CPUExecutionProvider")


def devices_for(
    providers: Sequence[Provider], options: Sequence[Mapping[str, Any]] | None
) -> list[tuple[str, str | None]]:
    """Each provider's name and device, in their order. That is None for those that isorun lacks, but not for all."""
    names: list[tuple[str, str | None]] = []
    for place, provider in enumerate(providers):
        shared = options[place] if options and place < len(options) else {}
        name, settings = (provider, shared) if isinstance(provider, str) else provider
        kind = _PROVIDER_KINDS.get(name)
        names.append((name, kind and f"{kind}:{settings.get('device_id', 0)}"))
    if not any(device for _, device in names):
        raise InvalidArgument(f"no device matches the providers {providers}; give one of {list(_PROVIDER_KINDS)}")
    return names
