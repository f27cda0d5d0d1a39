"""What a server asks of a runtime, measured through the Python package.

decode   A decoder laid out as ONNX Runtime GenAI's exports are: the time to the first token, and at each length of
         context the time for a token, the memory that it writes, and the peak memory above that of the imports.
callers  Calls a second from several threads on one session, from NumPy arrays.
upload   One call from a NumPy array, and from a tensor that is on the device already.

On cpu, ONNX Runtime is timed in the same run, if it is installed.
"""

import argparse
import importlib.util
import os
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
from numpy.typing import NDArray

import isorun

ELEMENTS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(int64)": np.int64}
PROMPT_PIECE = 16


def median_seconds(work: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def has_peer(arguments: argparse.Namespace) -> bool:
    return arguments.device == "cpu" and importlib.util.find_spec("onnxruntime") is not None


def open_peer(arguments: argparse.Namespace) -> Any:
    onnxruntime = importlib.import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads or 0
    return onnxruntime.InferenceSession(arguments.model, options)


def open_session(arguments: argparse.Namespace, **options: Any) -> isorun.InferenceSession:
    return isorun.InferenceSession(
        arguments.model, device=arguments.device, threads=arguments.threads, precision=arguments.precision, **options
    )


class Decoder:
    def __init__(self, session: Any, donates: bool = True) -> None:
        self.session, self.donates, self.length = session, donates, 0
        self.cache: dict[str, Any] = {
            port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), ELEMENTS[port.type])
            for port in session.get_inputs()
            if port.name.startswith("past")
        }

    def read(self, count: int = 1) -> NDArray[Any]:
        """Gives the logits after `count` more tokens."""
        tokens = np.arange(self.length, self.length + count)[None] * 7 % 1000
        self.length += count
        feed = {"input_ids": tokens, "attention_mask": np.ones((1, self.length), np.int64), **self.cache}
        if not isinstance(self.session, isorun.InferenceSession):
            logits, *present = self.session.run(None, feed)
        elif self.donates:
            logits, *present = self.session.run_on_device(None, feed, donate=self.cache)
        else:
            logits, *present = self.session.run_on_device(None, feed)
        self.cache = dict(zip(self.cache, present, strict=True))
        return np.asarray(np.asarray(logits)[0, -1])

    def fill(self, length: int) -> None:
        while self.length < length:
            self.read(min(PROMPT_PIECE, length - self.length))

    def cache_bytes(self) -> int:
        return sum(int(np.prod(part.shape)) * part.dtype.itemsize for part in self.cache.values())


def bytes_written(work: Callable[[], object]) -> int:
    """After a fork, the first write to each page is a fault, which the system counts."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.read(reader, 1)
        os._exit(0)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    work()
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
    os.write(writer, b".")
    os.waitpid(child, 0)
    return faults * resource.getpagesize()


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def decode(arguments: argparse.Namespace) -> None:
    before, start = peak_bytes(), time.perf_counter()
    decoder = Decoder(open_session(arguments), not arguments.copy)
    decoder.read(PROMPT_PIECE)
    print(f"first token after {time.perf_counter() - start:.2f} s")
    logits = []
    for length in arguments.contexts:
        decoder.fill(length)
        line = f"context {length}: {median_seconds(decoder.read, arguments.count) * 1e3:.2f} ms a token"
        if arguments.device == "cpu":
            peak = peak_bytes() - before
            line += f", {min(bytes_written(decoder.read) for _ in range(3)) / 1e6:.1f} MB written"
            line += f", peak {peak / 1e6:.0f} MB with a cache of {decoder.cache_bytes() / 1e6:.0f} MB"
        logits.append((decoder.length, decoder.read()))
        print(line)
    if arguments.copy or not has_peer(arguments):
        return
    peer = Decoder(open_peer(arguments))
    for length, (end, ours) in zip(arguments.contexts, logits, strict=True):
        peer.fill(length)
        seconds = median_seconds(peer.read, arguments.count)
        peer.fill(end)
        error = np.linalg.norm(peer.read() - ours) / np.linalg.norm(ours)
        print(f"context {length}: onnxruntime {seconds * 1e3:.2f} ms a token; the logits differ by {error:.0e}")


def feed_for(session: Any, batch: int) -> dict[str, NDArray[Any]]:
    """The first open size of each input is the batch, and any other is 128."""
    rng, feed = np.random.default_rng(0), {}
    for port in session.get_inputs():
        shape = [size if isinstance(size, int) else 128 if axis else batch for axis, size in enumerate(port.shape)]
        feed[port.name] = (rng.random(shape) * 2).astype(ELEMENTS[port.type])
    return feed


def call_rate(session: Any, feed: dict[str, NDArray[Any]], callers: int, seconds: float) -> float:
    end = time.perf_counter() + seconds

    def call(_: int) -> int:
        count = 0
        while time.perf_counter() < end:
            session.run(None, feed)
            count += 1
        return count

    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(call, range(callers))) / (time.perf_counter() - end + seconds)


def callers(arguments: argparse.Namespace) -> None:
    sessions = {"isorun": open_session(arguments)} | (
        {"onnxruntime": open_peer(arguments)} if has_peer(arguments) else {}
    )
    feed = feed_for(sessions["isorun"], arguments.batch)
    for count in arguments.callers:
        # The first round warms up.
        rates = {
            name: [call_rate(session, feed, count, seconds) for seconds in (0.5, 2)][1]
            for name, session in sessions.items()
        }
        print(f"{count} callers, calls a second:", ", ".join(f"{name} {rate:.0f}" for name, rate in rates.items()))


def upload(arguments: argparse.Namespace) -> None:
    session = open_session(arguments)
    feed = feed_for(session, arguments.batch)
    torch = importlib.import_module("torch")
    resident = {name: torch.from_numpy(value).cuda() for name, value in feed.items()}
    for name, work in (
        ("host", lambda: session.run(None, feed)),
        ("device", lambda: session.run_on_device(None, resident)),
    ):
        median_seconds(work, 3)
        print(f"batch {arguments.batch} from the {name}: {median_seconds(work, arguments.count) * 1e3:.2f} ms")


def main() -> None:
    measures = {"decode": decode, "callers": callers, "upload": upload}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("model")
    parser.add_argument("-d", "--device", default="cpu")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--precision", default="model")
    parser.add_argument("--contexts", type=int, nargs="*", default=[64, 512, 2048])
    parser.add_argument("--copy", action="store_true", help="decode without donating the cache")
    parser.add_argument("--callers", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--count", type=int, default=30, help="how many calls a median is taken over")
    arguments = parser.parse_args()
    measures[arguments.measure](arguments)


if __name__ == "__main__":
    main()
