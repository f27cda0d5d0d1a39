"""A case of gpu_suite.py: how its module and inputs are made, and how it becomes an ONNX model."""

import contextlib
import copy
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch_modules import Call

EXPORTERS = ("torchscript", "dynamo")
OPSET = 20
# Tracing computes float tensors up to this size, since an operator may take its sizes from them.
MOST_TRACED_ELEMENTS = 1024


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: Any
    # Takes the shape. It draws on PyTorch's default device.
    draw: Callable[[tuple[int, ...]], Any] = torch.randn
    # The axes whose size the model leaves open, with their names.
    open_axes: tuple[tuple[int, str], ...] = ()

    def opened(self, **axes: int) -> "Input":
        return Input(self.shape, self.dtype, self.draw, tuple((axis, name) for name, axis in axes.items()))


def f16(*shape: int) -> Input:
    return Input(shape, torch.float16)


def f32(*shape: int) -> Input:
    return Input(shape, torch.float32)


def indices(limit: int, *shape: int) -> Input:
    return Input(shape, torch.int64, lambda shape: torch.randint(limit, shape))


def padding_mask(length: int) -> Input:
    """The last token is padding, or transformers would drop the mask in all calls but the captured one."""
    return Input((length,), torch.int64, lambda shape: (torch.arange(length) < length - 1).repeat(shape[0], 1))


@dataclass(frozen=True)
class Case:
    name: str
    # "network" or "operator".
    kind: str
    part: str
    module: Callable[[], Any]
    inputs: Sequence[Input]
    exporter: str = "torchscript"
    # PyTorch waits for the GPU within a call, so no CUDA graph can hold one.
    waits: bool = False

    @property
    def dtype(self) -> Any:
        """That of the weights."""
        return torch.float32 if self.inputs[0].dtype == torch.float32 else torch.float16

    @property
    def input_names(self) -> list[str]:
        return [f"x{place}" for place in range(len(self.inputs))]

    def build(self, home: str) -> tuple[Any, list[Any]]:
        """The module and its inputs, on one of PyTorch's devices."""
        torch.manual_seed(0)
        with torch.device(home):
            module = self.module().to(home).eval().requires_grad_(False)
            inputs = [given.draw(given.shape).to(given.dtype) for given in self.inputs]
            vary_weights(module)
        if self.kind == "network":
            scale_batch_norms(module, inputs)
        return module.to(self.dtype), inputs


def vary_weights(module: Any) -> None:
    """Untrained biases and scales are all alike. Exporters would merge them, and zeros would hide whole branches."""
    for weight in module.parameters():
        if weight.squeeze().dim() <= 1:
            weight.add_(torch.randn_like(weight), alpha=0.05)
    # Some of timm's classifiers start with a last layer of zeros.
    if isinstance(head := getattr(module, "head", None), nn.Linear):
        head.reset_parameters()


def scale_batch_norms(module: Any, inputs: list[Any]) -> None:
    """Keeps activations near a half. Larger or centred ones would amplify rounding from layer to layer."""

    def scale(norm: Any, given: tuple[Any, ...]) -> None:
        norm.running_var.copy_(4 * given[0].square().mean())

    hooks = [norm.register_forward_pre_hook(scale) for norm in module.modules() if isinstance(norm, nn.BatchNorm2d)]
    if hooks:
        module(*(x[:1].float() if x.is_floating_point() else x[:1] for x in inputs))
    for hook in hooks:
        hook.remove()


def is_large_float(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.is_floating_point() and value.numel() > MOST_TRACED_ELEMENTS)


class WithoutArithmetic(TorchDispatchMode):  # type: ignore[misc]
    """Gives large float results their sizes and no values, which is all that the TorchScript tracer needs."""

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, operator._schema
        if operator is torch.ops.aten.convolution.default:
            # The tracer does not record this operator, but the one that it calls.
            with self, torch.overrides.enable_reentrant_dispatch():
                return torch._convolution(*args, False, False, True, True)
        if schema.is_mutable and schema.name.endswith("_") and is_large_float(args[0]):
            return args[0]
        is_fresh = all(result.alias_info is None for result in schema.returns) and "device" not in kwargs
        if is_fresh and any(map(is_large_float, pytree.tree_leaves(args))):
            meta_args, meta_kwargs = pytree.tree_map_only(torch.Tensor, lambda x: x.to("meta"), (args, kwargs))
            # The sizes of some results depend on values.
            with contextlib.suppress(RuntimeError):
                is_convolution = operator is torch.ops.aten._convolution.default
                results = torch.convolution(*meta_args[:9]) if is_convolution else operator(*meta_args, **meta_kwargs)
                if any(map(is_large_float, pytree.tree_leaves(results))):
                    return pytree.tree_map_only(torch.Tensor, lambda x: torch.empty_like(x, device="cpu"), results)
        return operator(*args, **kwargs)


class Traced(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Any) -> Any:
        with WithoutArithmetic():
            return self.model(*inputs)


def on_host(module: Any, inputs: list[Any]) -> tuple[Any, list[Any]]:
    """Copies to export, so that exporting needs no GPU and gives the same graph on every machine."""
    examples = [torch.empty_like(x, device="cpu") if is_large_float(x) else x.cpu() for x in inputs]
    return copy.deepcopy(module).cpu(), examples


def export(case: Case, exporter: str, module: Any, inputs: list[Any]) -> bytes:
    names, axes = case.input_names, [dict(given.open_axes) for given in case.inputs]
    if exporter == "torchscript":
        file, by_name = io.BytesIO(), {name: found for name, found in zip(names, axes, strict=True) if found}
        settings = {"input_names": names, "opset_version": OPSET, "dynamic_axes": by_name}
        torch.onnx.export(Traced(module).eval(), tuple(inputs), file, dynamo=False, **settings)
        return file.getvalue()
    shapes = (tuple(dict.fromkeys(found, torch.export.Dim.DYNAMIC) for found in axes),) if any(axes) else None
    settings = {"input_names": names, "opset_version": OPSET, "dynamic_shapes": shapes}
    program = torch.onnx.export(Call(module).eval(), tuple(inputs), dynamo=True, verbose=False, **settings)
    return bytes(program.model_proto.SerializeToString())
