"""Hands the cases of gpu_suite.py to its workers, and replaces a worker that crashes or hangs."""

import argparse
import collections
import contextlib
import json
import multiprocessing
import multiprocessing.connection
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gpu_worker
from gpu_engines import Figures
from gpu_worker import CASES, Job

MOST_TRIES = 3
# Every other worker waits for one that is timing, so that step has only this share of the timeout.
TIMING_SHARE = 1 / 6
# No network is started with fewer seconds left.
NETWORK_SECONDS = 12


@dataclass
class Member:
    process: Any
    jobs: dict[str, Job] = field(default_factory=dict)
    # The case, the step and any engine.
    step: tuple[str, str, str | None] = ("", "start", None)
    # None while it waits for another worker.
    busy_since: float | None = field(default_factory=time.monotonic)
    failure: str = ""


class Pool:
    def __init__(self, jobs: Iterable[Job], options: argparse.Namespace, deadline: float) -> None:
        self.jobs, self.options, self.deadline = collections.deque(jobs), options, deadline
        self.members: dict[Any, Member] = {}
        # A forked worker need not import anything. It cannot use CUDA if an import has started that.
        self.start_method = "fork"
        self.failed_starts = 0

    def records(self) -> Iterator[Figures]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            try:
                while (self.jobs or self.members) and time.monotonic() < self.deadline:
                    for _ in range(min(self.options.jobs - len(self.members), len(self.jobs))):
                        self.start_worker(Path(folder))
                    for pipe in multiprocessing.connection.wait(list(self.members), timeout=0.2):
                        yield from self.hear(pipe)
                    for pipe, member in list(self.members.items()):
                        limit = self.options.timeout * (TIMING_SHARE if member.step[1] == "time" else 1)
                        if member.busy_since is not None and time.monotonic() > member.busy_since + limit:
                            member.failure = f"{member.step[1]}: no end after {limit:.0f} s"
                            yield from self.bury(pipe)
            finally:
                for member in self.members.values():
                    member.process.kill()

    def start_worker(self, folder: Path) -> None:
        context: Any = multiprocessing.get_context(self.start_method)
        ours, theirs = context.Pipe()
        process = context.Process(target=gpu_worker.serve, args=(theirs, self.options, folder, self.deadline))
        process.start()
        theirs.close()
        self.members[ours] = Member(process)

    def next_job(self) -> Job | None:
        while self.jobs:
            job = self.jobs.popleft()
            if CASES[job.name].kind != "network" or time.monotonic() + NETWORK_SECONDS < self.deadline:
                return job
        return None

    def try_again(self, job: Job) -> bool:
        job.tries += 1
        if job.tries < MOST_TRIES:
            self.jobs.appendleft(job)
        return job.tries < MOST_TRIES

    def hear(self, pipe: Any) -> Iterator[Figures]:
        member = self.members[pipe]
        try:
            kind, *details = pipe.recv()
        except (EOFError, OSError):
            yield from self.bury(pipe)
            return
        member.busy_since = None if kind == "waiting" else time.monotonic()
        if kind == "ready":
            member.step = ("", "between cases", None)
            if job := self.next_job():
                member.jobs[job.name] = job
            with contextlib.suppress(OSError):
                pipe.send(job)
        elif kind == "step":
            member.step = tuple(details)
        elif kind == "broken":
            member.failure = details[0]
        elif kind == "record":
            member.step = ("", "between cases", None)
            job, text = member.jobs.pop(details[0]["name"]), json.dumps(details[0]).lower()
            # The memory may have been the other workers'.
            if not (re.search("out.of.(device.)?memory|alloc_failed", text) and self.try_again(job)):
                yield details[0]

    def bury(self, pipe: Any) -> Iterator[Figures]:
        """The case at fault is tried again without the engine at fault, and the worker's other cases as they were."""
        member = self.members.pop(pipe)
        member.process.kill()
        member.process.join(0.2)
        pipe.close()
        name, step, engine = member.step
        failure = member.failure or f"{step}: the worker ended with status {member.process.exitcode}"
        if member.jobs or step == "start":
            print(f"a worker is lost at {name} {engine or ''} {failure}", file=sys.stderr, flush=True)
        if step == "start":
            self.start_method, self.failed_starts = "spawn", self.failed_starts + 1
            if self.failed_starts > 2 * self.options.jobs:
                raise SystemExit("the workers cannot start")
        for job in member.jobs.values():
            if job.name == name and engine is not None:
                job.failures[engine] = failure
            if name and job.name != name:
                self.jobs.appendleft(job)
            elif (name and engine is None) or not self.try_again(job):
                yield gpu_worker.blank_record(job.name) | {"failure": failure}
