"""Ranks kernels by how far their times lie above their floors, so that the worst gap comes first.

A kernel's floor is the longest of its arithmetic at the device's peak, one pass over its tensors at the memory's speed,
and a launch. The files are records of `gpu_suite.py --profile`, or the JSON of `isorun run --profile`.
"""

import argparse
import collections
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from held_out import PARTS


@dataclass
class Kernel:
    case: str
    name: str
    nodes: list[str]
    ms: float
    floor_ms: float
    # Of its case's time, the part that lies above this floor.
    loss: float = 0


def as_recorded(launch: dict[str, Any]) -> dict[str, Any]:
    """A launch of `run --profile`, in the terms of the suite's records."""
    work = {key: launch[rate] * launch["ms"] * 1e6 for key, rate in (("flops", "gflop_per_s"), ("bytes", "gb_per_s"))}
    return launch | work | {"name": launch["kernel"], "nodes": [node["name"] for node in launch["nodes"]]}


def runs_in(path: Path, options: argparse.Namespace) -> Iterator[tuple[str, list[Any]]]:
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".jsonl":
        yield path.stem, [as_recorded(launch) for launch in json.loads(text)["profile"]]
        return
    for record in map(json.loads, text.splitlines()):
        if options.part in ("all", record["part"]) and re.search(options.select, record["name"]):
            yield record["name"], record["devices"].get(options.device, {}).get("kernels", [])


def kernels_of(case: str, launches: list[Any], options: argparse.Namespace) -> list[Kernel]:
    """A group's work is credited to its first launch, so the later ones are counted with that."""
    kernels: list[Kernel] = []
    for launch in launches:
        name = re.sub(r"^k\d+_", "", launch["name"])
        if kernels and launch["flops"] == launch["bytes"] == 0 and launch["nodes"] == kernels[-1].nodes:
            kernels[-1].name += f"+{name}"
            kernels[-1].ms += launch["ms"]
            continue
        floors = launch["flops"] / options.tflops / 1e9, launch["bytes"] / options.gbps / 1e6
        floor = max(*floors, launch["calls"] * options.launch_us / 1e3)
        kernels.append(Kernel(case, name, launch["nodes"], launch["ms"], floor))
    total = sum(kernel.ms for kernel in kernels)
    for kernel in kernels:
        kernel.loss = max(kernel.ms - kernel.floor_ms, 0) / total
    return kernels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("files", nargs="+", type=Path)
    add("-d", "--device", default="cuda")
    add("-k", "--select", default="", metavar="REGEX", help="for the names of cases")
    add("--part", choices=[*PARTS, "all"], default="tuned")
    add("--tflops", type=float, default=800, help="the peak of the device (default: an H100's at f16)")
    add("--gbps", type=float, default=3000, help="the speed of its memory")
    add("--launch-us", type=float, default=5, help="what the least kernel takes in a profile")
    add(
        "--by",
        choices=["ratio", "loss"],
        default="ratio",
        help="time over floor, or the share of its case that is lost",
    )
    add("--top", type=int, default=40)
    options = parser.parse_args()
    runs = [run for path in options.files for run in runs_in(path, options) if run[1]]
    kernels = [kernel for case, launches in runs for kernel in kernels_of(case, launches, options)]
    kernels.sort(key=lambda kernel: kernel.loss if options.by == "loss" else kernel.ms / kernel.floor_ms, reverse=True)
    print(f"{'x floor':>8}{'us':>9}{'lost':>6}  case, kernel and first node")
    for kernel in kernels[: options.top]:
        figures = f"{kernel.ms / kernel.floor_ms:8.1f}{kernel.ms * 1e3:9.1f}{kernel.loss:6.0%}"
        print(figures, "", kernel.case, kernel.name, *kernel.nodes[:1])
    losses: dict[str, float] = collections.defaultdict(float)
    for kernel in kernels:
        losses[re.sub(r"_\d[^+]*", "", kernel.name)] += kernel.loss / len(runs)
    worst = sorted(losses, key=losses.__getitem__, reverse=True)[:10]
    print("Lost in the mean, by kind of kernel:", ", ".join(f"{kind} {losses[kind]:.1%}" for kind in worst))


if __name__ == "__main__":
    main()
