"""The time of a prompt and of each later token, by context, through TextGenerator.generate_tokens.

    python benchmarks/generation.py model.gguf decoder/model.onnx -d cuda --contexts 128,4096 --prompt 2048 --batch 1,16

Prompts are seeded tokens, decoding is greedy, and no token stops it. A prompt's time runs to its first token, from an
empty cache. A token's time is the mean of a run of them. Each figure is the median of several runs, after a warm-up.
With --llama-cpp, each GGUF file is also timed by llama-cpp-python, in alternation. Needs no tokeniser and no network.
"""

import argparse
import importlib
import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import isorun

# Gives the steps that follow a batch of prompts.
Engine = Callable[[list[list[int]], int], Iterator[Any]]


def load_isorun(model: Path, context: int, arguments: argparse.Namespace) -> Engine:
    generator = isorun.TextGenerator(
        model, arguments.device, context=context, threads=arguments.threads, precision=arguments.precision
    )
    sampling = {"temperature": arguments.temperature, "top_k": arguments.top_k, "top_p": arguments.top_p}
    return lambda prompts, count: generator.generate_tokens(prompts, max_tokens=count, stop_tokens=(), **sampling)


def load_llama_cpp(model: Path, context: int, arguments: argparse.Namespace) -> Engine:
    llama_cpp, np = importlib.import_module("llama_cpp"), importlib.import_module("numpy")
    threads = {"n_threads": arguments.threads, "n_threads_batch": arguments.threads}
    layers = 0 if arguments.device.startswith("cpu") else -1
    peer = llama_cpp.Llama(
        str(model), n_ctx=context, n_gpu_layers=layers, n_batch=2048, flash_attn=True, verbose=False, **threads
    )

    def steps(prompts: list[list[int]], count: int) -> Iterator[int]:
        peer.reset()
        tokens = prompts[0]
        for _ in range(count):
            peer.eval(tokens)
            logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(peer.ctx, -1), (peer.n_vocab(),))
            tokens = [int(logits.argmax())]
            yield tokens[0]

    return steps


def seconds_of(engine: Engine, prompts: list[list[int]], tokens: int) -> float:
    """Of the prompts, or if `tokens` is not 0 of each of so many steps after them."""
    start = time.perf_counter()
    steps = engine(prompts, tokens + 1)
    next(steps)
    first = time.perf_counter()
    assert sum(1 for _ in steps) == tokens
    return (time.perf_counter() - first) / tokens if tokens else first - start


def measure(engines: dict[str, Engine], batch: int, length: int, tokens: int, runs: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in engines if batch == 1 or name == "isorun"}
    draw = random.Random(0)
    tails = [draw.choices(range(1000), k=length - 1) for _ in range(batch)]
    for run in range(runs + 1):
        # Another first token keeps a timed prompt from being found in the cache.
        prompts = [[0 if tokens else run + 1, *tail] for tail in tails]
        for name, own in times.items():
            own.append(seconds_of(engines[name], prompts, tokens))
    return {name: statistics.median(own[1:]) for name, own in times.items()}


def time_model(model: Path, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    needed = max(arguments.prompt, *arguments.contexts) + arguments.tokens + 1
    context = arguments.capacity or -(-needed // 256) * 256
    start = time.perf_counter()
    engines = {"isorun": load_isorun(model, context, arguments)}
    print(f"{model}: loaded on {arguments.device} in {time.perf_counter() - start:.1f} s, with a context of {context}")
    if arguments.llama_cpp and model.suffix == ".gguf":
        engines["llama.cpp"] = load_llama_cpp(model, context, arguments)
    cases = [("token", batch, length) for batch in arguments.batch for length in arguments.contexts]
    for kind, batch, length in cases + [("prompt", 1, arguments.prompt)] * (arguments.prompt > 0):
        seconds = measure(engines, batch, length, arguments.tokens if kind == "token" else 0, arguments.runs)
        count = batch if kind == "token" else length
        cells = (f"{name} {time * 1e3:9.3f} ms {count / time:9.1f} tokens/s" for name, time in seconds.items())
        print(
            f"  {'token at' if kind == 'token' else 'prompt of':9} {length:6}, batch {batch:3}:",
            *cells,
            sep="  ",
            flush=True,
        )
        yield {"model": str(model), "kind": kind, "batch": batch, "length": length, "seconds": seconds}


def main() -> None:
    def numbers(text: str) -> list[int]:
        return [int(part) for part in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help="GGUF files, checkpoint folders or ONNX decoders")
    parser.add_argument("-d", "--device", default="cpu")
    parser.add_argument("--contexts", type=numbers, default=[128, 2048], help="the lengths at which a token is timed")
    parser.add_argument("--prompt", type=int, default=512, help="the length of the timed prompt; 0 for none")
    parser.add_argument("--batch", type=numbers, default=[1], help="how many sequences are decoded at once")
    parser.add_argument("--capacity", type=int, help="the context that is allocated (default: just enough)")
    parser.add_argument("--tokens", type=int, default=64, help="the tokens of one run")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--precision", default="model")
    parser.add_argument("--temperature", type=float, default=0, help="time isorun with sampling")
    parser.add_argument("--top-k", type=int, default=0)
    parser.add_argument("--top-p", type=float, default=1)
    parser.add_argument("--llama-cpp", action="store_true")
    parser.add_argument("--json", type=Path, help="also write the results there")
    arguments = parser.parse_args()
    results = [result for model in arguments.models for result in time_model(model, arguments)]
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
