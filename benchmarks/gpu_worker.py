"""A process of gpu_suite.py, which prepares cases beside the other workers and then times them with the GPU to itself.

Every worker must stop using the GPU before one can time, so prepared cases wait, and all workers time theirs in one go.
"""

import argparse
import contextlib
import copy
import functools
import gc
import logging
import os
import time
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import gpu_networks
import gpu_operators
import torch
import torch._inductor.config
from gpu_case import EXPORTERS, Case, export, on_host
from gpu_engines import PEERS, Engine, Figures, Isorun, Peer, has_images
from gpu_turns import Turns
from torch_modules import tensors_in

CASES = {case.name: case for case in (*gpu_networks.cases(), *gpu_operators.cases())}
# Relative L2 errors against the next wider type. Twice PyTorch's own error is allowed too.
MOST_ERROR = {torch.float16: 1e-2, torch.float32: 1e-4}
WIDER = {torch.float16: torch.float32, torch.float32: torch.float64}
MOST_COMPARED_ELEMENTS = 1 << 24
ROUNDS = 2
# Prepared cases are timed when one has waited so many seconds, or less than this share of the GPU's memory is free.
LONGEST_WAIT = 20
LEAST_FREE_MEMORY = 0.4


@dataclass
class Job:
    name: str
    # The engines that ended a worker in an earlier try, with the reason.
    failures: dict[str, str] = field(default_factory=dict)
    # Figures of peers from another run.
    known_peers: dict[str, Figures] = field(default_factory=dict)
    tries: int = 0


@dataclass
class Trial:
    case: Case
    record: Figures
    engines: dict[str, Engine] = field(default_factory=dict)

    def figures_of(self, engine: str) -> Figures:
        found: Figures = self.record["peers" if engine in PEERS else "devices"].setdefault(engine, {})
        return found


def blank_record(name: str) -> Figures:
    return {"name": name, "kind": CASES[name].kind, "part": CASES[name].part, "devices": {}, "peers": {}}


def describe(error: BaseException) -> str:
    text = "".join(traceback.format_exception(error, limit=-1, chain=False)[1:])
    return text if len(text) < 1000 else f"{text[:600]} ... {text[-400:]}"


def sample_of(result: Any) -> Any:
    """Of a very large result, evenly spaced elements. The step is a prime, which few sizes are multiples of."""
    return result.reshape(-1)[:: 1 if result.numel() <= MOST_COMPARED_ELEMENTS else 23].clone()


class Expected:
    def __init__(self, case: Case, module: Any, inputs: list[Any]) -> None:
        wider = WIDER[case.dtype]
        wide_inputs = [x.to(wider) if x.is_floating_point() else x for x in inputs]
        results = tensors_in(copy.deepcopy(module).to(wider)(*wide_inputs))
        self.shapes, self.samples = [x.shape for x in results], [sample_of(x) for x in results]
        own = tensors_in(module(*inputs))
        self.limit = max(MOST_ERROR[x.dtype] if x.is_floating_point() else 0 for x in own)
        if (own_error := self.error_of(own)) < 1:
            self.limit = max(self.limit, 2 * own_error)

    def error_of(self, results: list[Any]) -> float:
        """The worst of the results, and at most 1. For integers it is the share of the elements that differ."""
        if [x.shape for x in results] != self.shapes:
            return 1
        errors = []
        for result, wanted in zip(results, self.samples, strict=True):
            found = sample_of(result).to(wanted)
            is_float = wanted.is_floating_point()
            errors.append((found - wanted).norm() / wanted.norm() if is_float else (found != wanted).float().mean())
        return max(error if error < 1 else 1 for error in map(float, errors))

    def verdict_on(self, results: list[Any]) -> Figures:
        error = self.error_of(results)
        return {"error": error, "is_right": error <= self.limit}


class BrokenContext(BaseException):
    """The process can no longer use the GPU."""


class Worker:
    def __init__(self, pipe: Connection, options: argparse.Namespace, folder: Path, deadline: float) -> None:
        self.pipe, self.options, self.folder, self.deadline = pipe, options, folder, deadline
        self.turns = Turns(folder, self.waiting)
        self.prepared: list[Trial] = []
        self.oldest = 0.0
        self.waited = 0.0
        kinds = set() if options.save_models else {device.partition(":")[0] for device in options.devices}
        self.home = "cuda" if "cuda" in kinds or (kinds - {"cpu"} and torch.cuda.is_available()) else "cpu"
        self.cores = os.sched_getaffinity(0)
        # One core is kept for whoever is timing, while the others compile.
        self.timing_cores = {max(self.cores)} if self.home == "cuda" and options.jobs > 2 else set()

    def set_up(self) -> None:
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
        os.sched_setaffinity(0, self.cores - self.timing_cores or self.cores)
        torch.set_num_threads(max(1, len(self.cores) // self.options.jobs))
        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = self.options.cudnn_search
        torch._inductor.config.freezing = True
        torch._dynamo.config.recompile_limit = 256
        with self.turns.shared():
            self.try_gpu()
        gc.freeze()

    def try_gpu(self) -> None:
        torch.randn(1, device=self.home).item()
        self.release_memory()

    def release_memory(self) -> None:
        if self.home == "cuda":
            torch.cuda.synchronize()
            torch.cuda.empty_cache()

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        start = time.monotonic()
        self.pipe.send(("waiting",))
        yield
        self.pipe.send(("working",))
        self.waited += time.monotonic() - start

    @contextlib.contextmanager
    def step(self, trial: Trial, what: str, engine: str | None = None) -> Iterator[None]:
        """An exception is recorded, and ends only this step."""
        self.pipe.send(("step", trial.case.name, what, engine))
        start = time.monotonic() - self.waited
        try:
            yield
        except Exception as error:
            failure = f"{what}: {describe(error)}"
            try:
                self.try_gpu()
            except Exception:
                raise BrokenContext(failure) from None
            (trial.record if engine is None else trial.figures_of(engine))["failure"] = failure
            trial.engines.pop(engine or "", None)
        seconds = trial.record.setdefault("step_seconds", {})
        seconds[what] = round(seconds.get(what, 0) + time.monotonic() - self.waited - start, 3)

    def exported(self, trial: Trial, module: Any, inputs: list[Any]) -> bytes:
        """Where the case's exporter fails, the other one is tried."""
        first = self.options.exporter or trial.case.exporter
        trial.record["exporter"] = first
        try:
            return export(trial.case, first, module, inputs)
        except Exception as error:
            if self.options.exporter:
                raise
            trial.record |= {"exporter": EXPORTERS[1 - EXPORTERS.index(first)], "other_exporter": describe(error)}
        return export(trial.case, trial.record["exporter"], module, inputs)

    def save(self, trial: Trial) -> None:
        case = trial.case
        with self.step(trial, "export"):
            model = self.exported(trial, *case.build("cpu"))
            (self.options.save_models / f"{case.name}.onnx").write_bytes(model)
            trial.record["dims"] = {name: x.shape[axis] for x in case.inputs for axis, name in x.open_axes}

    def prepare(self, trial: Trial, job: Job) -> None:
        case = trial.case
        trial.record["peers"] |= job.known_peers
        with self.turns.shared(), self.step(trial, "build"):
            module, inputs = case.build(self.home)
            copies = on_host(module, inputs)
            expected = Expected(case, module, inputs)
            trial.record["most_error"] = expected.limit
            self.release_memory()
        if "failure" in trial.record:
            return
        self.time_if_due()
        with self.step(trial, "export"):
            model = self.exported(trial, *copies)
        if "failure" in trial.record:
            return
        del copies

        for device in self.options.devices:
            if device in job.failures:
                trial.figures_of(device)["failure"] = job.failures[device]
            else:
                self.add_session(trial, model, device, inputs, expected)
        self.time_if_due()
        for name in self.options.peers if case.kind == "network" else ["eager"]:
            if name not in job.known_peers and (not PEERS[name][1] or has_images(module)):
                with self.turns.shared(), self.step(trial, "peer", name):
                    peer = Peer(name, module, inputs, wants_graph=not case.waits and name not in job.failures)
                    peer.figures |= expected.verdict_on(peer.results)
                    trial.engines[name] = peer
                    self.release_memory()

    def add_session(self, trial: Trial, model: bytes, device: str, inputs: list[Any], expected: Expected) -> None:
        self.time_if_due()
        feed = dict(zip(trial.case.input_names, inputs, strict=True))
        with self.step(trial, "compile", device):
            session = Isorun(model, device, self.folder / str(os.getpid()) if self.options.profile else None)
            with self.turns.shared():
                session.figures |= expected.verdict_on(session.start(feed))
            trial.engines[device] = session

    def time_if_due(self) -> None:
        if not self.prepared:
            return
        now = time.monotonic()
        free, total = torch.cuda.mem_get_info() if self.home == "cuda" else (0, 1)
        # Near the deadline, the next step might outlast it.
        is_late = now > min(self.oldest + LONGEST_WAIT, self.deadline - LONGEST_WAIT)
        if is_late or free < LEAST_FREE_MEMORY * total or self.turns.is_wanted_alone():
            self.time_prepared()

    def time_prepared(self) -> None:
        if not self.prepared:
            return
        with self.turns.alone():
            others = os.sched_getaffinity(0)
            os.sched_setaffinity(0, self.timing_cores or others)
            for trial in self.prepared:
                self.time(trial)
            os.sched_setaffinity(0, others)
        while self.prepared:
            self.report(self.prepared.pop())
        if any(PEERS[name][0] for name in self.options.peers):
            torch._dynamo.reset()
        gc.collect()
        self.release_memory()

    def time(self, trial: Trial) -> None:
        seconds = self.options.seconds / ROUNDS
        for turn in range(ROUNDS):
            for name, engine in list(trial.engines.items()):
                with self.step(trial, "time", name):
                    if turn == 0:
                        engine.warm_up()
                    engine.time(seconds)
                    if turn == ROUNDS - 1:
                        engine.time_on_gpu(seconds)

    def report(self, trial: Trial) -> None:
        for name, engine in list(trial.engines.items()):
            with self.step(trial, "report", name):
                trial.figures_of(name).update(engine.finish())
        trial.engines.clear()
        self.pipe.send(("record", trial.record))

    def next_job(self) -> Job | None:
        self.pipe.send(("ready",))
        job: Job | None = self.pipe.recv()
        return job

    def serve(self) -> None:
        self.set_up()
        # A case that failed may be handed out again, so a worker only ends with nothing left to report.
        while (job := self.next_job()) or self.prepared:
            if job is None:
                self.time_prepared()
                continue
            trial = Trial(CASES[job.name], blank_record(job.name))
            (self.save if self.options.save_models else functools.partial(self.prepare, job=job))(trial)
            if trial.engines:
                self.oldest = self.oldest if self.prepared else time.monotonic()
                self.prepared.append(trial)
            else:
                self.report(trial)
            gc.collect()
            self.time_if_due()


def serve(pipe: Connection, options: argparse.Namespace, folder: Path, deadline: float) -> None:
    try:
        Worker(pipe, options, folder, deadline).serve()
    except BrokenContext as error:
        pipe.send(("broken", str(error)))
    except Exception as error:
        pipe.send(("broken", describe(error)))
    # Destructors may hang on a broken context.
    os._exit(0)
