"""Traces a graph of Dynamo's to ATen operators, and finds what it changes and what it shares with its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import PropagateUnbackedSymInts

from isorun._errors import InvalidArgument
from isorun._torch_decompositions import has_transforms, with_more_decompositions
from isorun._torch_graph import outputs_of
from isorun._torch_memory import storage_key

# The arguments that may be symbolic in PyTorch, and that the importer must know.
_SETTINGS = {"dilation", "eps", "groups", "kernel_size", "ord", "output_padding", "p", "stride"}


@dataclass(frozen=True)
class Trace:
    module: Any
    placeholders: list[Any]
    # The places of the inputs that an operator may write.
    mutated: frozenset[int]
    # What the graph leaves the gradient mode as, if it changes that.
    grad_mode: bool | None


class _Interpreter(PropagateUnbackedSymInts):  # type: ignore[misc]
    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        # The tracer of PyTorch 2.11 would record these two, and not carry them out.
        if target is torch.amp.autocast_mode._enter_autocast:
            region = torch.autocast(*args)
            region.__enter__()
            return region
        if target is torch.amp.autocast_mode._exit_autocast:
            return args[0].__exit__(None, None, None)
        return super().call_function(target, args, kwargs)


def example_of(value: Any) -> Any:
    return value.meta.get("val") if isinstance(value, torch.fx.Node) else value


def _refuse_gradients(module: Any) -> None:
    examples = [output.meta.get("example_value") for output in outputs_of(module) if isinstance(output, torch.fx.Node)]
    if any(isinstance(example, torch.Tensor) and example.grad_fn is not None for example in examples):
        raise InvalidArgument(
            "the graph's results need gradients, and isorun runs inference only; "
            "call the model under torch.no_grad() or torch.inference_mode()"
        )


def _fake_inputs(inputs: Sequence[Any]) -> list[Any]:
    """With the symbols that Dynamo gave their sizes."""
    context = torch._guards.TracingContext.get()
    fakes = []
    for value in inputs:
        if not isinstance(value, torch.Tensor):
            fakes.append(value)
            continue
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided or value.is_nested:
            raise InvalidArgument(f"a {type(value).__name__} of layout {value.layout} is not a plain dense tensor")
        sizes = context.tensor_to_context.get(value)
        source = getattr(sizes, "tensor_source", None)
        fakes.append(
            context.fake_mode.from_tensor(value, static_shapes=sizes is None, symbolic_context=sizes, source=source)
        )
    return fakes


def _mutated_inputs(module: Any, placeholders: Sequence[Any]) -> frozenset[int]:
    written = set()
    for node in module.graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload):
            for argument, value in zip(node.target._schema.arguments, node.args, strict=False):
                if argument.alias_info and argument.alias_info.is_write and isinstance(value, torch.fx.Node):
                    written.add(storage_key(example_of(value)))
    examples = enumerate(map(example_of, placeholders))
    return frozenset(place for place, x in examples if isinstance(x, torch.Tensor) and storage_key(x) in written)


def _fix_settings(module: Any) -> None:
    """Reading a symbolic number fixes it, and has Dynamo compile again for another value."""
    for node in module.graph.nodes:
        if not isinstance(node.target, torch._ops.OpOverload) or node.target.is_view:
            continue
        names = [argument.name for argument in node.target._schema.arguments]
        for name, value in [*zip(names, node.args, strict=False), *node.kwargs.items()]:
            for example in map(example_of, torch.utils._pytree.tree_leaves(value) if name in _SETTINGS else ()):
                if isinstance(example, torch.SymInt | torch.SymFloat) and example.node.hint is not None:
                    torch.fx.experimental.symbolic_shapes.guard_scalar(example)


def _autocast_state() -> list[Any]:
    return [(torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)) for kind in ("cpu", "cuda")]


def trace(module: Any, inputs: Sequence[Any]) -> Trace:
    _refuse_gradients(module)
    fakes = _fake_inputs(inputs)
    had_gradients = torch.is_grad_enabled()
    grad_mode = None

    def run(*arguments: Any) -> Any:
        nonlocal grad_mode
        autocast = _autocast_state()
        results = _Interpreter(module).run(*arguments)
        if _autocast_state() != autocast:
            raise InvalidArgument("the graph turns autocast on or off for its caller; use a `with` statement")
        grad_mode = None if torch.is_grad_enabled() == had_gradients else not had_gradients
        return results

    def traced_with(table: dict[Any, Any]) -> Any:
        # Before dispatch, attention, linear layers and norms are still whole, as they are in torch.export.
        with (
            torch._guards.TracingContext.get().fake_mode,
            torch._dispatch.python.enable_python_dispatcher(),
            torch.fx.traceback.preserve_node_meta(),
            torch.set_grad_enabled(had_gradients),
        ):
            return make_fx(run, dict(table), pre_dispatch=not has_transforms(module), _allow_non_fake_inputs=True)(
                *fakes
            )

    table: dict[Any, Any] = {}
    traced = traced_with(table)
    while len(larger := with_more_decompositions(table, traced)) > len(table):
        traced = traced_with(table := larger)
    _fix_settings(traced)
    placeholders = list(traced.graph.find_nodes(op="placeholder"))
    return Trace(traced, placeholders, _mutated_inputs(traced, placeholders), grad_mode)
