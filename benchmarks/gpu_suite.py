"""Times full-size networks and single operators on a GPU, beside PyTorch. docs/checking/benchmarking.md has the method.

It needs the isorun package, torch, torchvision, timm, transformers, onnx and onnxscript.
"""

import argparse
import importlib
import json
import math
import os
import random
import re
import signal
import sys
import time
from pathlib import Path
from typing import Any

import gpu_report
from held_out import PARTS

# A network takes long, so the last is started when this share of the operators has been.
NETWORKS_END = 0.7


def parse_options() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return [name for name in text.split(",") if name]

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("-d", "--devices", type=names, default="cuda", help="a list with commas")
    add("-k", "--select", default="", metavar="REGEX", help="for the names of cases")
    add("--kind", choices=["network", "operator", "all"], default="all")
    add("--part", choices=[*PARTS, "all"], default="all")
    add("--list", action="store_true", help="print the cases in their order, and run nothing")
    add("--exporter", choices=["torchscript", "dynamo"], help="in place of each case's own")
    peers = "for networks: eager, eager-channels-last, compile, compile-channels-last or autotune, with commas"
    add("--peers", type=names, default="eager,eager-channels-last", help=peers)
    add("--peer-times", type=Path, metavar="FILE", help="records whose peers count too, and are not run again")
    add("--cudnn-search", action="store_true", help="let cuDNN time its algorithms, which other workers disturb")
    add("--profile", action="store_true", help="record the time of each of isorun's kernels")
    add("--save-models", type=Path, metavar="DIR", help="write the ONNX files, and run nothing; it needs no GPU")
    add("-o", "--output", type=Path, metavar="FILE", help="append each case's record, as a line of JSON")
    add("--resume", action="store_true", help="skip the cases that the output already has")
    add("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="the number of workers")
    add("--seconds", type=float, default=0.01, help="of timing, for each engine and case")
    add("--budget", type=float, default=math.inf, metavar="SECONDS", help="stop this long after starting")
    add("--timeout", type=float, metavar="SECONDS", help="for one step of a case: 60, or 1200 if a peer compiles")
    options = parser.parse_args()
    options.timeout = options.timeout or (60 if all(name.startswith("eager") for name in options.peers) else 1200)
    return options


def in_fair_order(cases: list[Any]) -> list[Any]:
    """Shuffled, with each kind and part spread evenly, so that a run that is cut short is a fair sample."""
    places: dict[str, float] = {}
    for kind, end in ("network", NETWORKS_END), ("operator", 1):
        for part in PARTS:
            group = [case.name for case in cases if (case.kind, case.part) == (kind, part)]
            random.Random(0).shuffle(group)
            places |= {name: end * (place + 0.5) / len(group) for place, name in enumerate(group)}
    return sorted(cases, key=lambda case: places[case.name])


def import_for_workers() -> None:
    """Once, before they are forked, and without starting CUDA or OpenMP, which a forked process could not use."""
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    importlib.import_module("torch").set_num_threads(1)
    for name in "torch._dynamo", "torch.onnx", "onnxscript.optimizer", "onnxscript.function_libs.torch_lib.ops":
        importlib.import_module(name)


def main() -> int:
    start, options = time.monotonic(), parse_options()
    # So that the workers are ended too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    import_for_workers()
    from gpu_engines import PEERS
    from gpu_pool import Pool
    from gpu_worker import CASES, Job

    if unknown := set(options.peers) - set(PEERS):
        raise SystemExit(f"there is no peer {min(unknown)}; there are: {', '.join(PEERS)}")
    resumes = options.resume and options.output and options.output.exists()
    records = gpu_report.read_records([options.output] if resumes else [])
    known = gpu_report.read_records([options.peer_times] if options.peer_times else [])
    cases = [
        case
        for case in in_fair_order(list(CASES.values()))
        if options.kind in ("all", case.kind) and options.part in ("all", case.part)
        if re.search(options.select, case.name) and case.name not in records
    ]
    if options.list:
        print(*(f"{case.name:32}{case.kind:10}{case.part:10}{case.exporter}" for case in cases), sep="\n")
        return 0
    if options.save_models:
        options.save_models.mkdir(parents=True, exist_ok=True)
    jobs = [Job(c.name, known_peers=gpu_report.counted(known.get(c.name, {}).get("peers", {}))) for c in cases]
    print(f"{len(jobs)} cases; importing took {time.monotonic() - start:.0f} s", flush=True)
    with open(options.output or os.devnull, "a", encoding="utf-8") as output:
        for record in Pool(jobs, options, start + options.budget).records():
            records[record["name"]] = record
            print(json.dumps(record), file=output, flush=True)
            print(gpu_report.line_of(record), flush=True)
    print(*gpu_report.summary(list(records.values())), sep="\n")
    left = sum(case.name not in records for case in cases)
    print(f"{len(cases) - left} cases in {time.monotonic() - start:.0f} s; {left} are left", flush=True)
    return any(fault for record in records.values() for fault in gpu_report.faults_of(record))


if __name__ == "__main__":
    sys.exit(main())
