"""Large products, convolutions and attention, beside PyTorch's cuBLAS, cuDNN and fastest attention back end.

Both engines are queued on one stream with their inputs on the GPU, and timed by events in alternating rounds. On vulkan
a run is timed by the host. Needs the isorun package, torch and onnx.
"""

import argparse
import contextlib
import functools
import io
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
import torch
from gpu_timing import copied_to, milliseconds
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_modules import Call, ChannelsLast

import isorun

Shape = tuple[int, ...]
attend = nn.functional.scaled_dot_product_attention


@dataclass
class Case:
    name: str
    work: Callable[..., Any]
    shapes: list[Shape]
    operations: float
    # Made on the GPU, and given after the random inputs.
    mask: Callable[[], Any] | None = None
    dtype: Any = torch.float16
    # The model, where PyTorch cannot export `work`.
    model: Callable[[], onnx.ModelProto] | None = None
    inputs: list[Any] = field(default_factory=list)


def products() -> Iterator[Case]:
    for n in 1024, 2048, 4096, 8192:
        yield Case(f"linear_{n}", nn.Linear(n, n, bias=False), [(n, n)], 2 * n**3)
    for n in 2048, 4096:
        yield Case(f"inputs_nn_{n}", torch.matmul, [(n, n)] * 2, 2 * n**3)
    n = 4096
    yield Case(f"inputs_tn_{n}", lambda a, b: a.T @ b, [(n, n)] * 2, 2 * n**3)
    yield Case(f"inputs_nt_{n}_bf16", lambda a, b: a @ b.T, [(n, n)] * 2, 2 * n**3, dtype=torch.bfloat16)
    yield Case("linear_3000x5120x1280", nn.Linear(1280, 5120), [(3000, 1280)], 2 * 3000 * 5120 * 1280)
    yield Case("batched_32x1024", torch.matmul, [(32, 1024, 1024)] * 2, 64 * 1024**3)
    yield Case("inputs_tt_1536x7168x2560", lambda a, b: a.T @ b.T, [(2560, 1536), (7168, 2560)], 2 * 1536 * 7168 * 2560)
    yield Case("linear_8192x1024x6144", nn.Linear(6144, 1024), [(8192, 6144)], 2 * 8192 * 1024 * 6144)
    yield Case("linear_4099x3003x1001", nn.Linear(1001, 3003), [(4099, 1001)], 2 * 4099 * 3003 * 1001)
    yield Case("gelu_8192x4096x1024", nn.Sequential(nn.Linear(1024, 4096), nn.GELU()), [(8192, 1024)], 2**36)


def convolutions() -> Iterator[Case]:
    for batch, channels, side, stride in (4, 256, 128, 1), (64, 128, 56, 1), (128, 512, 14, 1), (16, 320, 64, 2):
        name = f"{batch}x{channels}x{side}_stride{stride}"
        layers = [nn.Conv2d(channels, channels, 3, stride, 1, bias=False) for _ in range(2)]
        operations = 18 * batch * (channels * side // stride) ** 2
        yield Case(f"conv_nchw_{name}", layers[0], [(batch, channels, side, side)], operations)
        yield Case(f"conv_nhwc_{name}", ChannelsLast(layers[1]), [(batch, side, side, channels)], operations)


def fp8_product(n: int) -> Case:
    """Both engines quantise the input as part of the job."""
    weights = functools.cache(lambda: torch.randn(n, n, device="cuda").to(torch.float8_e4m3fn))
    scale = functools.cache(lambda: torch.ones((), device="cuda"))

    def model() -> onnx.ModelProto:
        made = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21]>
            g (float16[{n}, {n}] x0) => (float16[{n}, {n}] y) {{
              s = Constant<value = float16 {{15360}}>()
              q = QuantizeLinear<output_dtype = 17>(x0, s)  a = DequantizeLinear(q, s)
              b = DequantizeLinear(w, s)  y = Gemm<transB = 1>(a, b)
            }}""")
        bits = weights().view(torch.uint8).cpu().numpy().tobytes()
        made.graph.initializer.append(
            onnx.helper.make_tensor("w", onnx.TensorProto.FLOAT8E4M3FN, (n, n), bits, raw=True)
        )
        return made

    def work(x: Any) -> Any:
        return torch._scaled_mm(x.to(torch.float8_e4m3fn), weights().T, scale(), scale(), out_dtype=torch.float16)

    return Case(f"fp8_{n}", work, [(n, n)], 2 * n**3, model=model)


def attention(batch: int, heads: int, length: int, size: int, kind: str = "full") -> Case:
    shapes: list[Shape] = [(batch, heads, length, size)] * 3
    case = Case(
        f"attention_{kind}_{batch}x{heads}x{length}x{size}", attend, shapes, 4 * batch * heads * length**2 * size
    )

    def distances() -> Any:
        places = torch.arange(length, device="cuda")
        return places[:, None] - places

    if kind == "causal":
        case.work, case.operations = lambda *qkv: attend(*qkv, is_causal=True), case.operations / 2
    if kind == "window":
        case.mask, case.operations = lambda: (distances() >= 0) & (distances() < 512), case.operations * 512 / length
    if kind == "grouped":
        case.shapes = [shapes[0], *[(batch, heads // 4, length, size)] * 2]
        case.work, case.operations = lambda *qkv: attend(*qkv, is_causal=True, enable_gqa=True), case.operations / 2
        ports = ", ".join(f"float16{list(shape)} x{i}" for i, shape in enumerate(case.shapes))
        case.model = lambda: onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 23]>
            g ({ports}) => (float16[] y) {{ y = Attention<is_causal = 1>(x0, x1, x2) }}""")
    if kind == "decode":
        case.shapes, case.operations = [(batch, heads, 1, size), *shapes[1:]], case.operations / length
    return case


def cases() -> Iterator[Case]:
    yield from products()
    yield from convolutions()
    yield fp8_product(8192)
    for size in 128, 64:
        yield from (attention(1, 32, 4096, size, kind) for kind in ("full", "causal"))
    yield from (attention(16, 16, 512, 64), attention(2, 8, 4096, 40), attention(1, 16, 4096, 256))
    yield replace(attention(1, 32, 4096, 128), name="attention_full_1x32x4096x128_bf16", dtype=torch.bfloat16)
    yield from (attention(1, 16, 16384, 128, "causal"), attention(1, 32, 4096, 128, "window"))
    yield from (attention(1, 32, 32768, 128, "decode"), attention(4, 24, 1000, 80))
    yield from (
        attention(2, 32, 2048, 128, "grouped"),
        attention(8, 16, 512, 128),
        attention(32, 12, 197, 64),
        attention(2, 8, 2048, 256, "causal"),
    )


def export(case: Case) -> bytes:
    torch.manual_seed(0)
    case.inputs = [torch.randn(shape, device="cuda", dtype=case.dtype) for shape in case.shapes]
    case.inputs += [case.mask()] if case.mask else []
    if case.model:
        return bytes(case.model().SerializeToString())
    case.work, file = Call(case.work).to("cuda", case.dtype), io.BytesIO()
    names = [f"x{i}" for i in range(len(case.inputs))]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(case.work, tuple(case.inputs), file, input_names=names, dynamo=False)
    return file.getvalue()


def peers_of(case: Case) -> list[Callable[[], Any]]:
    def through(backend: Any) -> Callable[[], Any]:
        def run() -> Any:
            with sdpa_kernel(backend):
                return case.work(*case.inputs)

        return run

    if not case.name.startswith("attention"):
        return [lambda: case.work(*case.inputs)]
    usable = []
    for backend in SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION:
        with contextlib.suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
            through(backend)()
            usable.append(through(backend))
    return usable


def timer_for(session: isorun.InferenceSession, case: Case) -> tuple[Callable[[], float], Any]:
    """Gives a function that times the session, and the session's result."""
    feed = {f"x{i}": value for i, value in enumerate(case.inputs)}
    if session.device.startswith("cuda"):
        result = torch.from_dlpack(session.run_on_device(None, feed)[0])
        return lambda: milliseconds(lambda: session.run_on_device(None, feed, stream=0)), result
    feed = copied_to(session.device, feed)

    def timed() -> float:
        start = time.perf_counter()
        session.run_on_device(None, feed)
        return (time.perf_counter() - start) * 1e3

    return timed, torch.from_numpy(session.run(None, feed)[0].astype("float32")).cuda()


def measure(case: Case, session: isorun.InferenceSession) -> float:
    peers, (timer, result) = peers_of(case), timer_for(session, case)
    expected = peers[0]().float()
    error = float((result.float() - expected).norm() / expected.norm())
    rounds = [(timer(), min(milliseconds(peer) for peer in peers)) for _ in range(3)]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    rate = f"{case.operations / ours / 1e9:4.0f} TFLOP/s"
    print(f"{case.name:38} {ours:7.3f} ms {rate}  peer {theirs:7.3f} ms  {theirs / ours:.2f}x  error {error:.0e}")
    if not error < 1e-2:
        raise SystemExit(f"{case.name}: the result is wrong")
    return float(theirs / ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-d", "--device", default="cuda")
    parser.add_argument("-k", "--select", default="", help="a regular expression for the names of the cases")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    chosen = [case for case in cases() if re.search(arguments.select, case.name)]
    with torch.no_grad(), ThreadPoolExecutor(8) as pool:
        sessions = [pool.submit(isorun.InferenceSession, export(case), device=arguments.device) for case in chosen]
        ready = [session.result() for session in sessions]
        ratios = [measure(case, session) for case, session in zip(chosen, ready, strict=True)]
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
