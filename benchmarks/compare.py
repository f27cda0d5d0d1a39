"""Measures isorun beside its peers and prints Markdown tables. docs/benchmarking.md describes the method."""

import argparse
import importlib.metadata
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cases import BenchmarkError, Case
from engines import HERE, Engine, Isorun, OnnxRuntime, Sample, Torch, seconds_for
from tables import Ratio, markdown

CORES = len(os.sched_getaffinity(0))
FEWEST_REPEATS = 3
MOST_REPEATS = 2000


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Comparison:
    """Runs engines by the rules of a fair comparison. An engine that fails is reported, and the others carry on."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.cases = [Case(folder.resolve()) for folder in options.cases]
        self.failed: set[Engine] = set()

    @contextmanager
    def attempt(self, engine: Engine) -> Iterator[None]:
        try:
            yield
        except BenchmarkError as error:
            self.failed.add(engine)
            progress(f"{engine.case.name}: {engine.label} failed: {error}")

    @contextmanager
    def prepared(self, engines: Sequence[Engine], jobs: int = 1) -> Iterator[None]:
        def prepare(engine: Engine) -> None:
            with self.attempt(engine):
                engine.prepare()
                progress(f"{engine.case.name}: {engine.label} is ready")

        with ExitStack() as stack:
            for engine in engines:
                stack.callback(engine.close)
            with ThreadPoolExecutor(jobs) as pool:
                list(pool.map(prepare, engines))
            yield

    def alternate(self, engines: Sequence[Engine]) -> dict[Engine, Sample]:
        """Each engine's median over rounds in which they take turns, and its highest peak of memory."""
        samples: dict[Engine, list[Sample]] = {engine: [] for engine in engines}
        for number in range(self.options.rounds):
            for engine in engines if number % 2 == 0 else reversed(engines):
                if engine not in self.failed:
                    with self.attempt(engine):
                        samples[engine].append(engine.measure(self.repeats(samples[engine])))

        results = {}
        for engine in engines:
            if engine not in self.failed:
                times = [sample.median_ms for sample in samples[engine]]
                results[engine] = Sample(statistics.median(times), max(s.peak_bytes for s in samples[engine]))
                progress(f"{engine.case.name}: {engine.label}: {', '.join(f'{t:.4g}' for t in times)} ms")
        return results

    def repeats(self, earlier: Sequence[Sample]) -> int:
        """How many calls fill a round, judging by the one before."""
        if not earlier:
            return int(self.options.first_repeats)
        fitting = int(1e3 * self.options.seconds / max(earlier[-1].median_ms, 1e-6))
        return min(max(fitting, FEWEST_REPEATS), MOST_REPEATS)


def compare_cpu(comparison: Comparison) -> None:
    options = comparison.options
    rows = {}
    for case in comparison.cases:
        engines = {
            "isorun": Isorun(case, comparison.scratch, options.bin, options.device, threads=options.threads),
            "ONNX Runtime": OnnxRuntime(case, comparison.scratch, options.threads),
        }
        with comparison.prepared(list(engines.values())):
            results = comparison.alternate(list(engines.values()))
        measured = {name: results[engine] for name, engine in engines.items() if engine in results}
        rows[case.name] = {f"{name}, ms": sample.median_ms for name, sample in measured.items()} | {
            f"{name}, MB": sample.peak_bytes / 1e6 for name, sample in measured.items()
        }

    peer = f"ONNX Runtime {importlib.metadata.version('onnxruntime')}"
    times, peaks = ["isorun, ms", "ONNX Runtime, ms"], ["isorun, MB", "ONNX Runtime, MB"]
    ratios = [Ratio("speed-up", times[1], times[0]), Ratio("share of memory", peaks[0], peaks[1])]
    print(markdown(f"`{options.device}` beside {peer}, threads: {options.threads}", times + peaks, ratios, rows))


def compare_compile(comparison: Comparison) -> None:
    options = comparison.options
    rows: dict[str, dict[str, float]] = {}
    for case in comparison.cases:
        engine = Isorun(case, comparison.scratch, options.bin, options.device)
        commands = {
            "compile, s": engine.compile_command(),
            "copy, s": ["cp", "--reflink=never", case.model, engine.folder],
        }
        times: dict[str, list[float]] = {column: [] for column in commands}
        rows[case.name] = {}
        with comparison.attempt(engine):
            for _ in range(options.rounds):
                for column, command in commands.items():
                    times[column].append(seconds_for(command))
                    # Emptying the folder keeps the cost of deleting the last file out of the next time.
                    engine.close()
            figures = {column: statistics.median(values) for column, values in times.items()}
            rows[case.name] = figures | {"difference, s": figures["compile, s"] - figures["copy, s"]}
    title = f"Cold compile for `{options.device}` beside copying the model file, cores: {CORES}"
    print(markdown(title, ["compile, s", "copy, s", "difference, s"], [], rows))


def compare_gpu(comparison: Comparison) -> None:
    options, scratch = comparison.options, comparison.scratch
    groups = [(precision, case) for precision in options.precisions for case in comparison.cases]
    ours = {
        (precision, case): {d: Isorun(case, scratch, options.bin, d, precision) for d in options.devices}
        for precision, case in groups
    }
    threads = max(CORES // min(options.jobs, len(groups)), 1)
    peers = {
        (precision, case): Torch(case, scratch, options.torch.resolve(), precision, options.torch_mode, threads)
        for precision, case in (groups if options.torch else [])
    }

    everyone = [*peers.values(), *(engine for group in ours.values() for engine in group.values())]
    with comparison.prepared(everyone, options.jobs):
        for precision in options.precisions:
            rows = {}
            for case in comparison.cases:
                engines: dict[str, Engine] = dict(ours[precision, case])
                if peer := peers.get((precision, case)):
                    engines["torch"] = peer
                    for engine in ours[precision, case].values():
                        engine.f16_error_limit = max(engine.f16_error_limit, 2 * peer.relative_error)
                results = comparison.alternate(list(engines.values()))
                rows[case.name] = {name: results[e].median_ms for name, e in engines.items() if e in results}

            first, *others = options.devices
            ratios = [Ratio(f"{first} / torch", first, "torch")] if peers else []
            ratios += [Ratio(f"{device} / {first}", device, first) for device in others]
            beside = max((f", beside {peer.description}" for peer in peers.values() if peer.description), default="")
            print(markdown(f"GPU at {precision}, ms{beside}", list(engines), ratios, rows), flush=True)


def case_folder(text: str) -> Path:
    case = Case(Path(text))
    if not case.model.is_file() or not case.data.is_dir():
        raise argparse.ArgumentTypeError(f"{text} must hold {case.model.name} and {case.data.name}/")
    return case.folder


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("cases", type=case_folder, nargs="+", metavar="CASE")
    common.add_argument("--bin", type=Path, default=HERE.parent / "build/release/bin", help="holds isorun, isorun-rt")
    common.add_argument("--rounds", type=positive, default=3)
    timed = argparse.ArgumentParser(add_help=False, parents=[common])
    timed.add_argument("--seconds", type=float, default=0.5, help="of calls, for each engine in each round")

    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    cpu = commands.add_parser("cpu", parents=[timed], help="time and peak memory beside ONNX Runtime")
    cpu.add_argument("--device", default="cpu")
    cpu.add_argument("--threads", type=positive, default=1)
    cpu.set_defaults(compare=compare_cpu, first_repeats=FEWEST_REPEATS)

    cold = commands.add_parser("compile", parents=[common], help="cold compile time beside copying the model file")
    cold.add_argument("--device", default="cpu")
    cold.set_defaults(compare=compare_compile)

    gpu = commands.add_parser("gpu", parents=[timed], help="time beside torch.compile under a CUDA graph")
    gpu.add_argument("--devices", type=lambda text: text.split(","), default=["cuda", "vulkan"], metavar="A,B")
    gpu.add_argument("--precisions", type=lambda text: text.split(","), default=["f32", "f16"], metavar="f32,f16")
    gpu.add_argument("--torch", type=Path, metavar="FILE.py", help="its build(name) gives a module and its inputs")
    gpu.add_argument("--torch-mode", choices=["default", "max-autotune-no-cudagraphs"], default="default")
    gpu.add_argument("--jobs", type=positive, default=max(CORES // 2, 1), help="engines that compile at once")
    gpu.set_defaults(compare=compare_gpu, first_repeats=100)

    options = parser.parse_args()
    if not (options.bin / "isorun").is_file():
        parser.error(f"{options.bin} holds no isorun: build it, or give --bin")
    return options


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory(prefix="isorun-benchmark-") as scratch:
        comparison = Comparison(options, Path(scratch))
        options.compare(comparison)
    return 1 if comparison.failed else 0


if __name__ == "__main__":
    sys.exit(main())
