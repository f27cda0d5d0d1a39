"""This machine's devices, and onnxruntime's names for them."""

import itertools
import json
import warnings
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
# onnxruntime's other providers for the same GPUs.
_ALIAS_KINDS = {
    "TensorrtExecutionProvider": "cuda",
    "NvTensorRTRTXExecutionProvider": "cuda",
    "MIGraphXExecutionProvider": "hip",
    "CoreMLExecutionProvider": "metal",
    "DmlExecutionProvider": "vulkan",
    "WebGpuExecutionProvider": "vulkan",
}
_KINDS = _PROVIDER_KINDS | _ALIAS_KINDS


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


def warn_of_passed_over(*names: str) -> None:
    """Tells the caller's caller of any GPU that "auto", if it is among the names, cannot take."""
    for line in _native.passed_over_devices().splitlines() if "auto" in names else []:
        warnings.warn(line, stacklevel=3)


def get_all_providers() -> list[str]:
    """The providers that stand for one of isorun's kinds of device, fastest first."""
    order = list(_PROVIDER_KINDS.values())
    return sorted(_KINDS, key=lambda provider: order.index(_KINDS[provider]))


def get_available_providers() -> list[str]:
    """The providers that stand for this machine's real devices, fastest first."""
    kinds = {device.id.partition(":")[0] for device in devices() if not device.software}
    return [provider for provider in get_all_providers() if _KINDS[provider] in kinds]


def get_device() -> str:
    """Gives "GPU" if this machine has a real one, else "CPU"."""
    return "CPU" if get_available_providers() == ["CPUExecutionProvider"] else "GPU"


def providers_of(device: str, listed: Sequence[Provider] | None) -> list[str]:
    """The providers in `listed` that stand for the device's kind, or else the one that is named after it."""
    kind = device.partition(":")[0]
    names = [provider if isinstance(provider, str) else provider[0] for provider in listed or ()]
    own = next((name for name, known in _PROVIDER_KINDS.items() if known == kind), "CPUExecutionProvider")
    return [name for name in dict.fromkeys(names) if _KINDS.get(name) == kind] or [own]


def _devices_for(
    providers: Sequence[Provider], options: Sequence[Mapping[str, Any]] | None
) -> list[tuple[str, str | None]]:
    """Each provider's name and device, in their order. That is None for those that isorun lacks, but not for all."""
    names: list[tuple[str, str | None]] = []
    for place, provider in enumerate(providers):
        shared = options[place] if options and place < len(options) else {}
        name, settings = (provider, shared) if isinstance(provider, str) else provider
        kind = _KINDS.get(name)
        names.append((name, kind and f"{kind}:{settings.get('device_id', 0)}"))
    if not any(device for _, device in names):
        raise InvalidArgument(f"no device matches the providers {providers}; give one of {get_all_providers()}")
    return names


def choose_device(providers: Sequence[Provider], options: Sequence[Mapping[str, Any]] | None) -> str:
    """The first device named that is present, or else the last, whose opening then says what is missing."""
    named = _devices_for(providers, options)
    known = [(provider, device) for provider, device in named if device is not None]
    # Listing the devices starts every driver, so it is done only where there is a choice.
    found = [] if known[0][1] in ("cpu:0", known[-1][1]) else devices()

    def is_present(provider: str, device: str) -> bool:
        # Whoever asks for DirectML or WebGPU wants a GPU, and a software driver is slower than the CPU.
        serving = [other.id for other in found if not (other.software and provider in _ALIAS_KINDS)]
        return device == "cpu:0" or device in serving

    chosen = next((entry for entry in known if is_present(*entry)), known[-1])[1]
    for provider, device in itertools.takewhile(lambda entry: entry[1] != chosen, named):
        missing = f"isorun has no {provider}" if device is None else f"there is no device {device} for {provider}"
        warnings.warn(f"{missing}; using the later provider {chosen}", stacklevel=3)
    return chosen
