"""Each planted fault is reported as what it is, and costs only its own case."""

import json
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

STAGES = {
    "compile_error": ("compile", "no registers left"),
    "crash": ("crash", "killed by signal 11"),
    "import_error": ("import", "no such operator"),
    "lost_device": ("run", "the device is lost"),
    "short_data": ("crash", "23 bytes cannot be f32[2,3]"),
    "wrong_shape": ("numeric", "is f32[3,2] and should be f32[2,3]"),
    "wrong_type": ("numeric", "is i32[2,3] and should be f32[2,3]"),
    "wrong_value": ("numeric", "2 of 6 elements differ"),
}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_each_fault_gets_its_stage_and_spares_the_next_case(space):
    space.cases(*STAGES, *(f"{name}_is_over" for name in ("crash", "lost_device", "short_data")))
    outcome = space.check("--jobs", 1)
    assert outcome.code == 1
    for name, (stage, words) in STAGES.items():
        result = outcome.result(name)
        assert (result["status"], result["stage"], result["attempts"]) == ("fail", stage, 2)
        assert words in result["message"]
        assert f"fail ({stage}): suite/{name} on mock" in outcome.out
    assert list(outcome.statuses().values()).count("pass") == 3


def test_a_wrong_value_shows_the_worst_element_and_a_command_that_repeats_it(space):
    space.cases("fine", "a b's/wrong_value")
    (result,) = space.check(paths=["a b's"]).report["results"]
    assert result["worst"] == {"output": "y", "index": [1, 1], "got": "40", "want": "4", "differing": 2, "elements": 6}
    (again,) = space.isorun(*shlex.split(result["repeat"])[1:]).report["results"]
    assert again["message"] == result["message"]


def test_a_hang_times_out_and_leaves_no_process(space):
    space.cases("hang", "later")
    outcome = space.check("--jobs", 1, "--timeout", 3, "--reruns", 0)
    assert outcome.statuses() == {"hang": "fail", "later": "pass"}
    assert outcome.result("hang")["stage"] == "timeout"
    pids = (space.folder / "suite/hang/pids").read_text().split()
    wait_until(lambda: all(map(is_gone, pids)))


def test_a_failure_that_passes_when_rerun_is_flaky_and_fails_the_run(space):
    space.cases("flake")
    outcome = space.check()
    assert (outcome.code, outcome.statuses()) == (1, {"flake": "flaky"})


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_its_results_and_no_worker(space, ending):
    space.cases("early", "hang", "later")
    pids = space.folder / "suite/hang/pids"
    with space.start_check("--jobs", 1) as process:
        wait_until(pids.exists)
        process.send_signal(ending)
        process.communicate()
    worker, grandchild = map(int, pids.read_text().split())
    wait_until(lambda: is_gone(worker))
    if ending == signal.SIGKILL:
        # Nothing is left to end what the worker itself started.
        os.kill(grandchild, signal.SIGKILL)
    wait_until(lambda: is_gone(grandchild))
    report = json.loads((space.folder / "results.json").read_text())
    assert process.returncode != 0
    assert [(result["case"], result["status"]) for result in report["results"]] == [("suite/early", "pass")]
    assert report["problems"] == ["the run on mock was interrupted after 1 of 3 results"]


def test_a_worker_exits_when_no_one_listens(space):
    with subprocess.Popen(**space.command("worker"), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        worker.stdout.close()
        assert worker.wait(timeout=120) == 0


def test_a_missing_device_is_never_a_green_run(space):
    space.cases("fine")
    outcome = space.check(devices="mock,mock/absent")
    assert outcome.code == 3
    assert "mock/absent is not available: no such card; plug one in" in outcome.err
    assert space.check(devices="vm:7").code == 3
    assert space.check(devices="gpu").code == 2


def test_a_device_can_be_left_out_by_flag_or_environment(space):
    space.cases("fine")
    assert space.check("--skip-device", "mock/absent", devices="mock,mock/absent").code == 0
    space.environment["ISORUN_SKIP_DEVICES"] = "cuda,*/absent"
    outcome = space.check(devices="mock,mock/absent,cuda:5")
    assert (outcome.code, len(outcome.report["columns"])) == (0, 1)
    assert space.check(devices="cuda").code == 2


def test_selecting_no_case_is_never_a_green_run(space):
    space.cases("fine")
    (space.folder / "empty").mkdir()
    assert space.check("--filter", "nothing").code == 2
    assert space.check(paths=["empty"]).code == 2
    assert space.check(paths=["missing"]).code == 2
