"""Writes cases for `isorun check` from PyTorch's own operator samples (OpInfo): `opinfo_cases.py FOLDER [PATTERN]...`

The f32 samples of every OpInfo are run in eager PyTorch, which shows the ATen operators that they call, with their
arguments. Each overload then gets one case, a .pt2 that calls it on many of those. FOLDER/core has a case for every
inference operator of Core ATen, whether isorun reads it or not, and FOLDER/other for the rest of those that it reads.
"""

import collections
import contextlib
import fnmatch
import io
import json
import logging
import math
import sys
import warnings
from pathlib import Path

import torch
from onnx import numpy_helper
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from isorun._torch_decompositions import is_supported

aten = torch.ops.aten
MOST_CALLS = {"core": 40, "other": 12}
MOST_ELEMENTS = 20_000
# Their values are random or unspecified, so only the types and shapes of their results are compared.
SHAPE_ONLY = ("empty", "new_empty", "rand")
# These results serve the backward pass, and each device has its own idea of them.
FIRST_RESULT_ONLY = ("embedding_bag", "batch_norm", "_scaled_dot_product", "_native_multi_head")
# Samples of the integer operators, which have none at f32.
INTEGER_SAMPLES = ("bitwise_", "__rand__", "__ror__", "__rxor__", "nn.functional.one_hot")
COMPLEX_OPERATORS = ("fft", "stft", "polar", "complex")
COMPLEX_ONLY = (aten.angle.default,)
PLAIN_TYPES = {torch.float32, torch.int64, torch.int32, torch.bool, torch.uint8}


def core_operators():
    names = (name.removeprefix("aten::").partition(".") for name in torch._C._dispatch_get_all_op_names())
    overloads = [getattr(getattr(aten, name), overload or "default") for name, _, overload in names if "::" not in name]
    return {op for op in overloads if torch.Tag.core in op.tags and "backward" not in str(op)}


def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def copied(tree):
    return pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(memory_format=torch.contiguous_format), tree)


def is_modest(tree, op=None):
    """Only the operators that need complex numbers are sampled with them."""
    types = PLAIN_TYPES | ({torch.complex64} if any(word in str(op) for word in COMPLEX_OPERATORS) else set())
    return all(x.layout == torch.strided and x.dtype in types and x.numel() <= MOST_ELEMENTS for x in tensors_in(tree))


def trains(op, call):
    """Of the operators with dropout in them, only plain dropout is read in training mode."""
    named = dict(zip((argument.name for argument in op._schema.arguments), call[0], strict=False)) | call[1]
    drops = named.get("dropout_p", 0) > 0 or ("_dropout" in str(op) and named.get("train"))
    return drops and op is not aten.native_dropout.default


class Recorder(TorchDispatchMode):
    """Sees each operator, and then those that it decomposes into."""

    def __init__(self, core):
        super().__init__()
        self.core = core
        self.decompositions = torch._decomp.core_aten_decompositions().materialize()
        # For each operator, its calls by their description, each with the name of the OpInfo that led to it.
        self.calls = collections.defaultdict(dict)
        self.depth = 0
        self.source = ""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        call = args, kwargs or {}
        if op in self.core or (is_supported(op) and op not in COMPLEX_ONLY):
            self.record(op, call)
        decomposition = self.decompositions.get(op)
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd"):
            decomposition = lambda *a, **k: op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *a, **k)  # noqa: E731
        if decomposition and self.depth < 4 and is_modest(call, op):
            args_copy, kwargs_copy = copied(call)
            self.depth += 1
            with self, contextlib.suppress(Exception):
                decomposition(*args_copy, **kwargs_copy)
            self.depth -= 1
        return op(*call[0], **call[1])

    def record(self, op, call):
        if is_modest(call, op) and not trains(op, call):
            description = repr(pytree.tree_map_only(torch.Tensor, lambda x: (x.dtype, x.shape), call))
            if description not in self.calls[op]:
                self.calls[op][description] = self.source, copied(call)

    def run(self, info):
        is_integer = info.name.startswith(INTEGER_SAMPLES)
        dtype = torch.int64 if is_integer else torch.float32
        if not info.supports_dtype(dtype, "cpu"):
            return
        torch.manual_seed(0)
        self.source = info.name.rpartition(".")[2]
        for sample in info.sample_inputs("cpu", dtype):
            if is_modest((sample.input, sample.args)):
                with torch.inference_mode(), self, contextlib.suppress(Exception):
                    info(sample.input, *sample.args, **sample.kwargs)


def derived_calls(op, calls):
    """For the overloads that Python never calls, the samples of a sibling that fit them."""
    name, overload = op.overloadpacket.__name__, op._overloadname

    def of(sibling):
        return [call for _, call in calls[sibling].values()]

    if overload.startswith("Scalar") and hasattr(op.overloadpacket, sibling := overload.replace("Scalar", "Tensor")):
        pairs = [(a, k) for a, k in of(getattr(op.overloadpacket, sibling)) if len(a) == 2]
        return [
            ((a[0], torch.as_tensor(a[1]).flatten()[0].item()), k) for a, k in pairs if torch.as_tensor(a[1]).numel()
        ]
    if op is aten.col2im.default:
        return [((aten.im2col(*a), a[0].shape[-2:], *a[1:]), k) for a, k in of(aten.im2col.default)]
    if overload == "out" and hasattr(op.overloadpacket, "default"):
        return [(a, {"out": op.overloadpacket(*a)}) for a, _ in of(op.overloadpacket.default)]
    if name.startswith("sym_"):
        extra = (-1,) if overload == "int" else ()
        return [((a[0], *extra), {}) for a, _ in of(aten.sum.dim_IntList) if a[0].ndim]
    batch_norms = of(aten.native_batch_norm.default)
    return {
        aten.pow.Scalar: lambda: [
            ((a[0].flatten()[0].item(), a[1]), k) for a, k in of(aten.pow.Tensor_Tensor) if a[0].numel()
        ],
        aten.randperm.default: lambda: [((math.prod(a[0]),), {}) for a, _ in of(aten.randn.default)],
        aten.copy.default: lambda: of(aten.copy_.default),
        aten.fill.Scalar: lambda: of(aten.fill_.Scalar),
        aten._native_batch_norm_legit_no_training.default: lambda: [
            ((*a[:5], *a[6:]), k) for a, k in batch_norms if a[3] is not None
        ],
        aten._native_batch_norm_legit.no_stats: lambda: [((*a[:3], True, *a[6:]), k) for a, k in batch_norms],
        aten._embedding_bag.default: lambda: of(aten._embedding_bag_forward_only.default),
        aten.native_dropout.default: lambda: of(aten.dropout.default),
    }.get(op, list)()


def spread(items, count):
    return items if len(items) <= count else [items[k * len(items) // count] for k in range(count)]


def chosen_calls(op, calls, count):
    """Those from the operator's own OpInfo come first."""
    stem = op.overloadpacket.__name__.strip("_")
    own = [call for source, call in calls[op].values() if source.strip("_") in stem]
    others = [call for source, call in calls[op].values() if source.strip("_") not in stem]
    chosen = spread(own, count)
    return chosen + spread(others or derived_calls(op, calls), min(count - len(chosen), count // 2))


class Calls(torch.nn.Module):
    """Calls one operator several times. Every tensor among the arguments is an input."""

    def __init__(self, op, calls):
        super().__init__()
        self.op, self.calls = op, calls

    def forward(self, *inputs):
        remaining = iter(inputs)
        results = []
        for call in self.calls:
            is_changed = self.op._schema.is_mutable or "_norm" in str(self.op)
            take = (lambda _: next(remaining).clone()) if is_changed else (lambda _: next(remaining))
            args, kwargs = pytree.tree_map_only(torch.Tensor, take, call)
            results += self.compared(self.op(*args, **kwargs), call[0])
        return tuple(results)

    def compared(self, result, args):
        name = self.op.overloadpacket.__name__
        results = [
            x if isinstance(x, torch.Tensor) else torch.full((), x) for x in pytree.tree_leaves(result) if x is not None
        ]
        draws = "dropout" in name and args[1] > 0 and args[2] is not False
        if name == "randperm":
            return [results[0].sort().values]
        if name.startswith(SHAPE_ONLY) or draws:
            return [x.ne(x) if "empty" not in name else x.clone().fill_(1) for x in results]
        if name.startswith("resize"):
            return [results[0].flatten()[: args[0].numel()]]
        return results[:1] if any(part in name for part in FIRST_RESULT_ONLY) else results


def runs_eagerly(op, call):
    try:
        return is_modest(results := Calls(op, [call])(*tensors_in(copied(call))), op) and len(results) > 0
    except Exception:
        return False


def export(op, calls):
    with contextlib.redirect_stderr(io.StringIO()):
        return torch.export.export(Calls(op, calls), tuple(tensors_in(calls)))


def exports(op, call):
    try:
        export(op, [copied(call)])
    except Exception:
        return False
    return True


def write_case(folder, op, calls):
    """Gives the number of calls that PyTorch could run and export."""
    calls = [copied(call) for call in calls if runs_eagerly(op, call)]
    try:
        program = export(op, calls)
    except Exception:
        calls = [call for call in calls if exports(op, call)]
        program = calls and export(op, calls)
    if not calls:
        return 0
    (data := folder / "test_data_set_0").mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / "model.pt2")
    (folder / "data.json").write_text(json.dumps({"rtol": 1e-4, "atol": 1e-5}))
    for kind, tensors in ("input", tensors_in(calls)), ("output", Calls(op, calls)(*tensors_in(copied(calls)))):
        for place, tensor in enumerate(tensors):
            array = (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).detach().numpy()
            (data / f"{kind}_{place}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    return len(calls)


def main(folder, patterns):
    warnings.simplefilter("ignore")
    logging.disable()
    recorder = Recorder(core := core_operators())
    for info in op_db:
        recorder.run(info)
    totals = collections.Counter()
    for op in sorted(core | recorder.calls.keys(), key=str):
        name, suite = str(op).removeprefix("aten."), "core" if op in core else "other"
        if patterns and not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            continue
        count = write_case(folder / suite / name, op, chosen_calls(op, recorder.calls, MOST_CALLS[suite]))
        totals.update({f"{suite} operators": 1, f"{suite} cases": count > 0, f"{suite} calls": count})
        if count == 0:
            print(f"no sample of {name} could be exported", flush=True)
    print(json.dumps(totals))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
