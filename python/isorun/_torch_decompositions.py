"""Has PyTorch decompose the operators that the importer lacks, and no others."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from isorun._torch_operators import OPERATORS


def is_supported(operator: Any) -> bool:
    """As the importer has it, an operator that works in place is supported if its plain form is."""
    name = str(operator)
    return name in OPERATORS or re.sub(r"(?<=^aten\.__)i|_(?=\.\w+$)", "", name, count=1) in OPERATORS


def _targets_in(module: Any) -> Iterator[Any]:
    for graph in module.modules():
        if isinstance(graph, torch.fx.GraphModule):
            yield from (node.target for node in graph.graph.nodes if node.op == "call_function")


def unsupported_operators(module: Any) -> list[Any]:
    operators = (target for target in _targets_in(module) if isinstance(target, torch._ops.OpOverload))
    return [operator for operator in operators if not is_supported(operator)]


def has_transforms(module: Any) -> bool:
    """Whether it uses torch.vmap or another of torch.func's transforms, which only dispatching carries out."""
    return any("_functorch" in (getattr(target, "__module__", None) or "") for target in _targets_in(module))


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """Those that lead to Core ATen."""
    table = torch.export.default_decompositions().materialize()
    return {operator: function for operator, function in table.items() if not is_supported(operator)}


def with_more_decompositions(table: dict[Any, Any], module: Any) -> dict[Any, Any]:
    """Also has those of the composite operators in `module` that give views, which torch.export needs no table for."""
    lacking = unsupported_operators(module)
    composite = {operator: operator.decompose for operator in lacking if operator._can_decompose()}
    return composite | decompositions() | table if lacking else table


def with_supported_operators(program: Any) -> Any:
    if not unsupported_operators(program.graph_module) and not has_transforms(program.graph_module):
        return program
    return program.run_decompositions(dict(decompositions()))
