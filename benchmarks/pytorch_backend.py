"""torch.compile(backend="isorun") beside the same model through ONNX, and beside PyTorch's default backend.

Each model and backend starts in a new process with empty caches. These prepare at the same time, and are then timed one
by one. Needs the isorun package, torch, torchvision, timm, transformers, onnx and onnxscript.
"""

import argparse
import io
import multiprocessing
import os
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import isorun

MODELS = ("linear", "many_layers", "resnet50", "vit_b16", "bert_base")
ROUNDS = 15
# Few enough that a GPU's queue never fills, so the host never waits.
CALLS_IN_A_ROUND = 20


def make_model(name: str, device: str, batch: int) -> tuple[Any, Any]:
    import torch

    x = torch.randn(batch, 3, 224, 224)
    if name == "linear":
        model, x = torch.nn.Linear(64, 64), torch.randn(batch, 64)
    elif name == "many_layers":
        # About as many weights as ResNet-50 has, and next to no arithmetic.
        model, x = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(128))), torch.randn(batch, 4)
    elif name == "resnet50":
        import torchvision

        model = torchvision.models.resnet50(zero_init_residual=True)
    elif name == "vit_b16":
        import timm

        model = timm.create_model("vit_base_patch16_224")
    else:
        import transformers

        model = transformers.BertModel(transformers.BertConfig(return_dict=False), add_pooling_layer=False)
        x = torch.randint(1000, (batch, 128))
    dtype = torch.float16 if device == "cuda" else torch.float32
    torch.set_grad_enabled(False)
    # Fresh biases are all alike, which an exporter would take advantage of.
    for parameter in model.parameters():
        parameter.add_(torch.randn_like(parameter) * 0.01)
    return model.to(device, dtype).eval(), x.to(device, dtype if x.is_floating_point() else x.dtype)


def first_result(model: Any, x: Any, backend: str, connection: Connection) -> Any:
    """Sends the seconds that it takes. Eager PyTorch has run before, and Dynamo has been imported."""
    import torch._dynamo

    want = torch.utils._pytree.tree_leaves(model(x))[0].float().cpu()
    connection.send({"started": time.time()})
    start = time.perf_counter()
    compiled = torch.compile(model, backend=backend)
    got = torch.utils._pytree.tree_leaves(compiled(x))[0].float().cpu()
    connection.send(
        {"first": time.perf_counter() - start, "error": ((got - want).abs().max() / want.abs().max()).item()}
    )
    return compiled


def through_onnx(model: Any, x: Any, device: str, torchscript: bool) -> Callable[[], Any]:
    import torch

    if torchscript:
        torch.onnx.export(model, (x,), file := io.BytesIO(), dynamo=False, opset_version=20)
        exported = file.getvalue()
    else:
        exported = torch.onnx.export(model, (x,), dynamo=True, verbose=False).model_proto
    session = isorun.InferenceSession(exported, device=device, threads=torch.get_num_threads())
    feed = {session.get_inputs()[0].name: x}
    stream = torch.cuda.current_stream() if device == "cuda" else None
    return lambda: session.run_on_device(None, feed, stream=stream)


def dynamo_alone(model: Any, x: Any) -> Callable[[], Any]:
    """A backend that does no work, which leaves the time of Dynamo's guards and wrappers."""
    import torch

    def backend(graph: Any, inputs: list[Any]) -> Callable[..., Any]:
        results = graph(*inputs)
        return lambda *arguments: results

    compiled = torch.compile(model, backend=backend)
    compiled(x)
    return lambda: compiled(x)


def frozen(model: Any, x: Any) -> Callable[[], Any]:
    import torch

    compiled = torch.compile(model, backend="isorun", options={"freeze": True})
    compiled(x)
    return lambda: compiled(x)


def time_calls(calls: dict[str, Callable[[], Any]], device: str) -> dict[str, float]:
    """The best round's microseconds: for a call to return, for each of a queue to finish, and for one by itself."""
    import torch

    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    start = time.perf_counter()
    calls["backend"]()
    count = CALLS_IN_A_ROUND if device == "cuda" or time.perf_counter() - start < 0.005 else 1
    samples: dict[str, list[float]] = {}
    for _ in range(ROUNDS + 1):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(count):
                call()
            queued = time.perf_counter()
            wait()
            done = time.perf_counter()
            for _ in range(count):
                call()
                wait()
            spans = {"host": queued - start, "queued": done - start, "alone": time.perf_counter() - done}
            for kind, span in spans.items():
                samples.setdefault(f"{name} {kind}", []).append(span / count * 1e6)
    return {key: min(values[1:]) for key, values in samples.items()}


def measure(name: str, backend: str, options: argparse.Namespace, folder: str, connection: Connection) -> None:
    os.setsid()
    os.environ |= {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/{name}", "TRITON_CACHE_DIR": f"{folder}/{name}"}
    warnings.simplefilter("ignore")
    if options.threads:
        os.environ["OMP_NUM_THREADS"] = str(options.threads)
    model, x = make_model(name, options.device, options.batch)
    compiled = first_result(model, x, backend, connection)
    calls = {"backend": lambda: compiled(x)}
    if backend == "isorun":
        calls |= {"frozen": frozen(model, x), "dynamo": dynamo_alone(model, x)}
        calls["onnx"] = through_onnx(model, x, options.device, options.torchscript)
    connection.send({"ready": 1})
    connection.recv()
    connection.send(time_calls(calls, options.device))


def gather(connection: Connection, figures: dict[str, float], until: float) -> None:
    try:
        while "ready" not in figures and connection.poll(max(until - time.time(), 0)):
            figures |= connection.recv()
    except EOFError:
        figures["failed"] = 1
    if "first" not in figures and "started" in figures and "failed" not in figures:
        figures["unfinished"] = time.time() - figures["started"]


def report(name: str, ours: dict[str, float], default: dict[str, float]) -> None:
    def shown(figures: dict[str, float], key: str, digits: int = 0) -> str:
        if key == "first" and "unfinished" in figures:
            return f"over {figures['unfinished']:.0f}"
        return f"{figures[key]:.{digits}f}" if key in figures else "-"

    print(f"{name}: differs from eager by {shown(ours, 'error', 5)} of the largest output")
    print(f"  first result, s: isorun {shown(ours, 'first', 1)}, default {shown(default, 'first', 1)}")
    for kind, title in ("queued", "in a queue"), ("alone", "call and wait"), ("host", "until it returns"):
        print(
            f"  {title}, us: isorun {shown(ours, f'backend {kind}')}, frozen {shown(ours, f'frozen {kind}')}, "
            f"through ONNX {shown(ours, f'onnx {kind}')}, "
            f"default {shown(default, f'backend {kind}')}, Dynamo alone {shown(ours, f'dynamo {kind}')}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=", ".join(MODELS))
    parser.add_argument("-d", "--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument(
        "--patience", type=float, default=600, help="seconds after which whatever is not ready is stopped"
    )
    parser.add_argument("--torchscript", action="store_true", help="use the older and quicker exporter to ONNX")
    parser.add_argument("--no-default", action="store_true", help="leave out PyTorch's default backend")
    parser.add_argument("--threads", type=int, help="for the CPU")
    options = parser.parse_args()
    backends = ["isorun"] if options.no_default else ["inductor", "isorun"]
    context = multiprocessing.get_context("spawn")
    start = time.time()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        workers = {}
        for key in ((name, backend) for backend in backends for name in options.models):
            connection, theirs = context.Pipe()
            process = context.Process(target=measure, args=(*key, options, folder, theirs))
            process.start()
            theirs.close()
            workers[key] = process, connection
        figures: dict[tuple[str, str], dict[str, float]] = {key: {} for key in workers}
        try:
            for key, (process, connection) in reversed(workers.items()):
                gather(connection, figures[key], start + options.patience)
                if "ready" not in figures[key] and process.pid and process.is_alive():
                    os.killpg(process.pid, signal.SIGKILL)
            for name in options.models:
                for key in ((name, backend) for backend in reversed(backends)):
                    if "ready" in figures[key]:
                        workers[key][1].send("time")
                        figures[key] |= workers[key][1].recv()
                report(name, figures[name, "isorun"], figures.get((name, "inductor"), {}))
        finally:
            for process, _ in workers.values():
                process.kill()


if __name__ == "__main__":
    main()
