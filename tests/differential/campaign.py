"""Tests a range of seeds in several workers, and reports."""

import argparse
import contextlib
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cases import Case, all_nodes
from judge import REPRODUCIBLE, UNOPTIMISED, Finding, Verdict
from shrinker import shrink
from worker import Lost, Worker


def seed_list(text: str) -> list[int]:
    ranges = ([int(number) for number in part.split(":")] for part in text.split(","))
    return [seed for bounds in ranges for seed in (range(*bounds) if len(bounds) > 1 else bounds)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("differential", description="Compares isorun with ONNX Runtime on random graphs.")
    parser.add_argument("--seeds", type=seed_list, default="0:100", help="numbers and FIRST:END ranges, with commas")
    parser.add_argument(
        "-d",
        "--devices",
        default="cpu",
        help=f"with commas; DEVICE{UNOPTIMISED} turns the passes off; DEVICE{REPRODUCIBLE} must give cpu's bits",
    )
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1, help="for each job")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one graph on all devices")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no graph after this long")
    parser.add_argument("--shrink", type=int, default=20, help="how many failures to shrink; the rest are saved whole")
    parser.add_argument("--outvoted", action="store_true", help="also save the cases that ONNX Runtime gets wrong")
    parser.add_argument("-o", "--output", type=Path, default="build/differential", help="the folder for failing cases")
    return parser.parse_args()


class Campaign:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.devices: list[str] = options.devices.split(",")
        self.seeds: Iterator[int] = iter(options.seeds)
        self.deadline = time.monotonic() + options.seconds
        self.findings: list[Finding] = []
        self.saved = 0

    def work(self) -> None:
        worker = Worker(self.options.threads, self.options.timeout)
        try:
            for seed in self.seeds:
                if time.monotonic() > self.deadline:
                    break
                self.test(seed, worker)
        finally:
            # If this job has failed, the others should not go on for an hour.
            self.deadline = 0
            worker.stop()

    def test(self, seed: int, worker: Worker) -> None:
        try:
            case = worker.call("generate", seed)
        except Lost as lost:
            self.findings += [Finding(device, Verdict.UNJUDGED, str(lost)) for device in self.devices]
            return
        except RuntimeError as error:
            raise RuntimeError(f"seed {seed}: {error}") from None
        findings = worker.judge(case, self.devices)
        self.findings += findings
        notable = [finding for finding in findings if finding.verdict.is_failure]
        if self.options.outvoted:
            notable = notable or [finding for finding in findings if finding.verdict == Verdict.OUTVOTES]
        if notable:
            self.record(seed, case, notable, worker)

    def record(self, seed: int, case: Case, findings: list[Finding], worker: Worker) -> None:
        finding = findings[0]
        self.saved += 1
        if self.saved <= self.options.shrink:
            case, finding = shrink(case, finding, worker)
        folder = self.options.output / f"seed_{seed}"
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(Lost):
            worker.call("save", case, folder)
        devices = ", ".join(each.device for each in findings)
        operators = " ".join(node.op_type for node in all_nodes(case.model.graph))
        print(f"{folder}: {finding.verdict.name.lower()} on {devices}: {operators}\n    {finding.detail}", flush=True)

    def report(self) -> None:
        for device in self.devices:
            counts = Counter(finding.verdict for finding in self.findings if finding.device == device)
            parts = "; ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict if counts[verdict])
            print(f"{device}: of {counts.total()} graphs, {parts}")


def main() -> int:
    campaign = Campaign(parse_arguments())
    with ThreadPoolExecutor(campaign.options.jobs) as pool:
        jobs = [pool.submit(campaign.work) for _ in range(campaign.options.jobs)]
        try:
            for job in jobs:
                job.result()
        except KeyboardInterrupt:
            print("interrupted; finishing the graphs under way", flush=True)
        finally:
            campaign.deadline = 0
    campaign.report()
    return int(any(finding.verdict.is_failure for finding in campaign.findings))
