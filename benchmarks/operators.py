"""The single operators of small_models.py, as PyTorch modules."""

from collections.abc import Callable
from typing import Any

import torch

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "matmul_f16": torch.matmul,
    "long_attention": torch.nn.functional.scaled_dot_product_attention,
    "causal_attention": lambda *qkv: torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True),
    "top_k": lambda x: x.topk(100).values,
    "cumsum": lambda x: x.cumsum(0),
    "nonzero": lambda x: x.nonzero().T,
    "unique": lambda x: x.unique(),
    "scatter_add": lambda x, places: x.scatter_add(0, places, x),
}


def build(name: str) -> Any:
    module = torch.nn.Module()
    module.forward = FUNCTIONS[name]
    return module
