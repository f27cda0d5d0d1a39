"""Tokens per second of greedy decoding with the key-value cache on the GPU, beside torch.compile.

The model is GPT-2's architecture with seeded weights. isorun runs its ONNX export, whose cache grows by a Concat, from
one module with open sizes. PyTorch runs it in its fastest form: a cache of fixed size, written in place, and the whole
step compiled and captured as a CUDA graph. Both bring each token to the host before they start on the next.

Needs the isorun package, torch and onnx.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import isorun

WIDTH, HEADS, VOCABULARY, POSITIONS = 768, 12, 50257, 1024
HEAD = WIDTH // HEADS
PRECISIONS = {"f32": (torch.float32, np.float32, 1e-4), "f16": (torch.float16, np.float16, 1e-2)}

# Given a layer and its new keys and values, gives all of that layer's keys and values.
Remember = Callable[[int, Any, Any], tuple[Any, Any]]
# Decodes that many tokens from an empty cache, and gives the last logits. Tokens are forced if given.
Decode = Callable[[int, list[int] | None], Any]


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.project, self.join = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH)
        )


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self, layers: int) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(layers))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False)

    def step(self, token: Any, position: Any, remember: Remember, visible: Any = None) -> Any:
        x = self.words(token) + self.places(position)
        for number, layer in enumerate(self.layers):
            query, key, value = layer.project(layer.norm(x)).view(1, 3 * HEADS, 1, HEAD).split(HEADS, 1)
            mixed = nn.functional.scaled_dot_product_attention(query, *remember(number, key, value), visible)
            x = x + layer.join(mixed.reshape(1, WIDTH))
            x = x + layer.feed(x)
        return self.head(self.norm(x))

    def forward(self, token: Any, position: Any, *past: Any) -> tuple[Any, ...]:
        present: list[Any] = []

        def append(layer: int, key: Any, value: Any) -> tuple[Any, Any]:
            present.extend([torch.cat([past[2 * layer], key], 2), torch.cat([past[2 * layer + 1], value], 2)])
            return present[-2], present[-1]

        logits = self.step(token, position, append)
        return logits.argmax(-1), position + 1, logits, *present


def export(model: Decoder, path: Path) -> list[str]:
    """Gives the names of the cache's inputs."""
    names = [f"past_{i}" for i in range(2 * len(model.layers))]
    weight = model.head.weight
    first = [torch.zeros(1, dtype=torch.int64, device=weight.device) for _ in range(2)]
    torch.onnx.export(
        model,
        (*first, *(weight.new_zeros(1, HEADS, 3, HEAD) for _ in names)),
        path,
        input_names=["token", "position", *names],
        dynamic_axes={name: {2: "past"} for name in names},
        dynamo=False,
    )
    return names


def isorun_decoder(path: Path, names: list[str], element: Any, device: str) -> Decode:
    session = isorun.InferenceSession(path, device=device)

    def decode(count: int, forced: list[int] | None) -> Any:
        feed: dict[str, Any] = {name: np.zeros((1, HEADS, 0, HEAD), element) for name in names}
        feed |= {"token": np.zeros(1, np.int64), "position": np.zeros(1, np.int64)}
        for i in range(count):
            if forced:
                feed["token"] = np.array([forced[i]])
            token, position, logits, *present = session.run_on_device(None, feed, donate=names)
            token.numpy()
            feed = dict(zip(names, present, strict=True)) | {"token": token, "position": position}
        return logits.numpy()

    return decode


def torch_decoder(model: Decoder, longest: int) -> Decode:
    token, position = (torch.zeros(1, dtype=torch.int64, device="cuda") for _ in range(2))
    cache = [model.head.weight.new_zeros(1, HEADS, longest, HEAD) for _ in range(2 * len(model.layers))]

    def write(layer: int, key: Any, value: Any) -> tuple[Any, Any]:
        return cache[2 * layer].index_copy_(2, position, key), cache[2 * layer + 1].index_copy_(2, position, value)

    def step() -> Any:
        logits = model.step(token, position, write, (torch.arange(longest, device="cuda") <= position).view(1, -1))
        token.copy_(logits.argmax(-1))
        position.add_(1)
        return logits

    # Coordinate descent also lets Inductor write products with a vector as its own kernels.
    compiled = torch.compile(step, options={"coordinate_descent_tuning": True})
    for _ in range(3):
        compiled()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = compiled()

    # The graph needs the compiled step's kernels and cache to stay alive.
    def decode(count: int, forced: list[int] | None, _kept: Any = compiled) -> Any:
        token.zero_()
        position.zero_()
        for i in range(count):
            if forced:
                token.fill_(forced[i])
            graph.replay()
            token.item()
        return logits.cpu().numpy()

    return decode


def measure(precision: str, arguments: argparse.Namespace, folder: Path) -> dict[str, float]:
    torch_type, numpy_type, tolerance = PRECISIONS[precision]
    torch.manual_seed(0)
    model = Decoder(arguments.layers).to("cuda", torch_type).eval()
    path = folder / f"{precision}.onnx"
    names = export(model, path)
    engines = {device: isorun_decoder(path, names, numpy_type, device) for device in arguments.devices.split(",")}
    peer = engines["torch.compile"] = torch_decoder(model, arguments.tokens)

    forced = np.random.default_rng(0).integers(VOCABULARY, size=arguments.tokens).tolist()
    expected = peer(arguments.tokens, forced).astype(np.float64)
    for name, decode in engines.items():
        error = np.linalg.norm(decode(arguments.tokens, forced) - expected) / np.linalg.norm(expected)
        if not error <= tolerance:
            raise SystemExit(f"{name} at {precision}: the last logits have a relative error of {error:.1e}")

    seconds: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(arguments.rounds):
        for name, decode in engines.items():
            start = time.perf_counter()
            decode(arguments.tokens, None)
            seconds[name].append(time.perf_counter() - start)
    return {name: arguments.tokens / statistics.median(times) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-d", "--devices", default="cuda,vulkan")
    parser.add_argument("--precisions", default="f32,f16")
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for precision in arguments.precisions.split(","):
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            rates = measure(precision, arguments, Path(folder))
        print(f"{precision}, tokens a second:", ", ".join(f"{name} {rate:.0f}" for name, rate in rates.items()))


if __name__ == "__main__":
    main()
