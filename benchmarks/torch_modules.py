"""Wrappers that make a case's work a PyTorch module which takes and gives plain tensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn


class Call(nn.Module):  # type: ignore[misc]
    def __init__(self, work: Callable[..., Any]) -> None:
        super().__init__()
        self.work = work

    def forward(self, *inputs: Any) -> Any:
        return self.work(*inputs)


class ChannelsLast(nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer.to(memory_format=torch.channels_last)

    def forward(self, x: Any) -> Any:
        return self.layer(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def tensors_in(outputs: Any) -> list[Any]:
    if isinstance(outputs, dict):
        outputs = list(outputs.values())
    if isinstance(outputs, tuple | list):
        return [tensor for output in outputs for tensor in tensors_in(output)]
    return [outputs] if torch.is_tensor(outputs) else []


class FirstOutput(Call):
    """With `keywords`, the inputs are passed on by those names."""

    def __init__(self, work: Callable[..., Any], *keywords: str) -> None:
        super().__init__(work)
        self.keywords = keywords

    def forward(self, *inputs: Any) -> Any:
        outputs = self.work(**dict(zip(self.keywords, inputs, strict=True))) if self.keywords else self.work(*inputs)
        return tensors_in(outputs)[0]
