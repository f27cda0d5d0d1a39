"""Runs a case on devices, and decides whether their answers are right."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
import onnx
import oracles
import rounding
from cases import Case

import isorun

UNOPTIMISED = "/unoptimised"
REPRODUCIBLE = "/reproducible"


class Verdict(Enum):
    AGREES = "agree with ONNX Runtime"
    OUTVOTES = "agree with ONNX's reference, against ONNX Runtime"
    UNJUDGED = "could not be run by ONNX Runtime"
    WRONG = "give a wrong answer"
    UNSTEADY = "change from run to run, or change an input"
    DEPARTS = "give other bits than reproducible code does on cpu"
    ERROR = "are refused or fail"
    CRASH = "crash or hang"

    @property
    def is_failure(self) -> bool:
        return self not in (Verdict.AGREES, Verdict.OUTVOTES, Verdict.UNJUDGED)


@dataclass
class Finding:
    device: str
    verdict: Verdict
    detail: str = ""


def distance(got: np.ndarray, want: np.ndarray) -> float:
    """The greatest difference. It is infinite unless types, shapes, integers, infinities and NaNs are the same."""
    if got.dtype != want.dtype or got.shape != want.shape:
        return np.inf
    differs = (got != want) & ((got == got) | (want == want))
    if not differs.any():
        return 0
    if want.dtype.kind != "f":
        return np.inf
    return float(np.nan_to_num(np.abs(got[differs].astype("f8") - want[differs]), nan=np.inf, posinf=np.inf).max())


def describe(got: np.ndarray, want: np.ndarray, tolerance: float) -> str:
    if got.dtype != want.dtype or got.shape != want.shape:
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    wrong = ~np.isclose(got, want, 0, tolerance, equal_nan=True) if want.dtype.kind == "f" else got != want
    place = tuple(np.argwhere(np.atleast_1d(wrong))[0].tolist())
    values = f"{np.atleast_1d(got)[place]!s}, not {np.atleast_1d(want)[place]!s}"
    return f"has {wrong.sum()} of {list(got.shape)} wrong, first at {list(place)}: {values} within {tolerance:.2g}"


class Expectation:
    """ONNX Runtime's answers to a case, and their tolerances, which are only measured as far as they are needed."""

    def __init__(self, case: Case) -> None:
        self.case = case
        run = oracles.onnx_runtime(case.model)
        self.outputs = [run(feed) for feed in case.feeds]
        self.tolerances = [[0.0] * len(outputs) for outputs in self.outputs]
        self.samples = [0] * len(case.feeds)
        self.noisy: oracles.Runner | None = None
        # What reproducible code gives on cpu, once that is known.
        self.bits: list[list[np.ndarray]] | None = None

    def sample(self, run: int) -> bool:
        """Draws noise once more, unless that has been done often enough."""
        if self.samples[run] == rounding.SAMPLES:
            return False
        self.samples[run] += 1
        try:
            self.noisy = self.noisy or oracles.onnx_runtime(rounding.with_noise(self.case.model))
            outputs = self.noisy(self.case.feeds[run] | rounding.draws(self.samples[run]))
        except oracles.Refusal:
            return False
        for place, (moved, clean) in enumerate(zip(outputs, self.outputs[run], strict=True)):
            if (change := distance(moved, clean)) < np.inf:
                self.tolerances[run][place] = max(self.tolerances[run][place], rounding.MARGIN * change)
        return True

    def objection(self, run: int, outputs: Sequence[np.ndarray], wanted: Sequence[np.ndarray]) -> str:
        for place, (got, want) in enumerate(zip(outputs, wanted, strict=True)):
            difference = distance(got, want)
            while difference > self.tolerances[run][place]:
                if not self.sample(run):
                    name = self.case.model.graph.output[place].name
                    return f"in run {run}, {name} {describe(got, want, self.tolerances[run][place])}"
        return ""


# A live session keeps its GPU open, which saves the next one a second.
last_sessions: dict[str, isorun.InferenceSession] = {}


def with_donation(session: isorun.InferenceSession, case: Case, device: str) -> list[np.ndarray]:
    """The outputs for the first feed, from copies on the device that the run may overwrite."""
    names = {port.name for port in session.get_inputs()}
    ports = [port for port in case.model.graph.input if port.name in names]
    feed = dict(case.feeds[0])
    if ports:
        graph = onnx.helper.make_graph([], "copy", ports, ports)
        copier = onnx.helper.make_model(graph, opset_imports=case.model.opset_import, ir_version=case.model.ir_version)
        copies = isorun.InferenceSession(copier.SerializeToString(), device=device).run_on_device(
            None, {name: feed[name] for name in names}
        )
        feed |= {port.name: copy for port, copy in zip(ports, copies, strict=True)}
    return [output.numpy() for output in session.run_on_device(None, feed, donate=feed)]


def answers(case: Case, device: str, threads: int) -> list[list[np.ndarray]]:
    """The outputs for each feed, then for the first again, and then for the first with its inputs donated."""
    os.environ["ISORUN_OPTIMIZE"] = "0" if device.endswith(UNOPTIMISED) else "1"
    name = device.removesuffix(UNOPTIMISED).removesuffix(REPRODUCIBLE)
    # A quarter of the cases have their weights packed at load.
    weights: dict[str, np.ndarray] | None = {} if case.model.ByteSize() % 4 == 0 else None
    session = last_sessions[device] = isorun.InferenceSession(
        case.model.SerializeToString(),
        device=name,
        threads=threads,
        cache=False,
        weights=weights,
        reproducible=device.endswith(REPRODUCIBLE),
    )
    return [*(session.run(None, feed) for feed in [*case.feeds, case.feeds[0]]), with_donation(session, case, name)]


def departure(expected: Expectation, results: list[list[np.ndarray]], device: str, threads: int) -> str:
    first = "cpu" + REPRODUCIBLE
    expected.bits = expected.bits or (results if device == first else answers(expected.case, first, threads))
    for run, outputs in enumerate(results):
        for port, got, want in zip(expected.case.model.graph.output, outputs, expected.bits[run], strict=True):
            if got.tobytes() != want.tobytes():
                return f"in run {run}, {port.name} is up to {distance(got, want):.2g} away"
    return ""


def judge_device(expected: Expectation, device: str, threads: int, announce: Callable[[str], None]) -> Finding:
    case = expected.case
    before = [value.tobytes() for feed in case.feeds for value in feed.values()]
    announce(device)
    try:
        *results, again, donated = answers(case, device, threads)
        if device.endswith(REPRODUCIBLE) and (detail := departure(expected, results, device, threads)):
            return Finding(device, Verdict.DEPARTS, detail)
    except isorun.Error as error:
        return Finding(device, Verdict.ERROR, str(error))
    announce("")
    if [y.tobytes() for y in again] != [y.tobytes() for y in results[0]]:
        return Finding(device, Verdict.UNSTEADY, "the first run gave other bits when it was repeated")
    if [y.tobytes() for y in donated] != [y.tobytes() for y in results[0]]:
        return Finding(device, Verdict.UNSTEADY, "the first run gave other bits when its inputs were donated")
    if before != [value.tobytes() for feed in case.feeds for value in feed.values()]:
        return Finding(device, Verdict.UNSTEADY, "an input was overwritten")
    finding = Finding(device, Verdict.AGREES)
    for run, outputs in enumerate(results):
        if not (objection := expected.objection(run, outputs, expected.outputs[run])):
            continue
        try:
            second = expected.objection(run, outputs, oracles.reference(case.model, case.feeds[run]))
        except oracles.Refusal as refusal:
            second = f"it fails: {str(refusal)[:100]}"
        if second:
            return Finding(device, Verdict.WRONG, f"{objection}; by the reference, {second}")
        finding = Finding(device, Verdict.OUTVOTES, objection)
    return finding


def judge(case: Case, devices: Sequence[str], threads: int, announce: Callable[[str], None]) -> list[Finding]:
    """`announce` is told the device that is about to run, or "" when only oracles do."""
    try:
        expected = Expectation(case)
    except oracles.Refusal as refusal:
        return [Finding(device, Verdict.UNJUDGED, str(refusal)) for device in devices]
    return [judge_device(expected, device, threads, announce) for device in devices]
