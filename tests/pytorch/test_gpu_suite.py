"""benchmarks/gpu_suite.py, with the CPU in place of a GPU."""

import json
import os
import subprocess
import sys
import threading
from contextlib import nullcontext

import gpu_report
import pytest
from folders import BUILD, ROOT
from gpu_turns import Turns

# On vm, one case ends its worker, one hangs, and one gives a wrong answer.
WITH_FAULTS = """
import os, sys, time
import gpu_engines, gpu_suite

def start(self, inputs, start=gpu_engines.Isorun.start):
    results, shape = start(self, inputs), tuple(inputs["x0"].shape)
    if self.session.device.startswith("vm"):
        if shape == (1000,): os._exit(9)
        if shape == (128, 768): time.sleep(600)
        if shape == (32, 256): return [results[0] * 1.05]
    return results

gpu_engines.Isorun.start = start
sys.exit(gpu_suite.main())
"""


def test_no_one_shares_the_gpu_once_another_wants_it_alone(tmp_path):
    waits, order = threading.Semaphore(0), []
    turns = Turns(tmp_path, lambda: nullcontext(waits.release()))

    def take(turn):
        with turn():
            order.append(turn.__name__)

    threads = [threading.Thread(target=take, args=(turn,)) for turn in (turns.alone, turns.shared)]
    with turns.shared(), turns.shared():
        assert not turns.is_wanted_alone()
        for thread in threads:
            thread.start()
            assert waits.acquire(timeout=60)
        assert turns.is_wanted_alone() and order == []
    for thread in threads:
        thread.join()
    assert order == ["alone", "shared"]


def test_only_right_results_count_in_the_summary():
    def record(name, ours, is_right=True):
        peers = {"slow": {"ms": 9, "is_right": True}, "fast": {"ms": 4, "is_right": True}}
        peers["wrong"] = {"ms": 1, "is_right": False, "error": 1}
        devices = {"cuda": {"ms": ours, "is_right": is_right, "error": 1}}
        return {
            "name": name,
            "kind": "network",
            "part": "tuned",
            "most_error": 0.01,
            "peers": peers,
            "devices": devices,
        }

    first, *_ = gpu_report.summary([record("a", 0.5), record("b", 8), record("c", 0.001, is_right=False)])
    assert first.endswith("cuda beside peer: 2.00x in geometric mean over 2 of 3 cases; the worst is b at 0.50x")


@pytest.mark.long
def test_each_case_has_its_own_name_and_a_third_is_held_out(torch):
    import gpu_networks
    import gpu_operators

    for cases, least in (list(gpu_networks.cases()), 80), (list(gpu_operators.cases()), 150):
        assert len(cases) >= least
        assert 0.28 < sum(case.part == "held-out" for case in cases) / len(cases) < 0.38
    names = [case.name for case in (*gpu_networks.cases(), *gpu_operators.cases())]
    assert len(set(names)) == len(names)


@pytest.mark.long
def test_a_case_that_crashes_hangs_or_is_wrong_spoils_nothing_else(torch, tmp_path):
    output = tmp_path / "records.jsonl"
    names = "add_tiny", "layer_norm_small", "linear_small", "embedding_open"
    command = [sys.executable, "-c", WITH_FAULTS, "-d", "cpu,vm", "-k", f"^({'|'.join(names)})$", "-j", "2"]
    command += ["--profile", "--timeout", "30", "-o", output]
    environment = os.environ | {"PYTHONPATH": f"{BUILD / 'python'}:{ROOT / 'benchmarks'}"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 1, done.stdout + done.stderr
    records = {record["name"]: record for record in map(json.loads, output.read_text().splitlines())}
    counted = [list(gpu_report.counted(records[name]["devices"])) for name in names]
    assert counted == [["cpu"], ["cpu"], ["cpu"], ["cpu", "vm"]]
    assert "no end after 30 s" in records["layer_norm_small"]["devices"]["vm"]["failure"]
    assert all(gpu_report.speed(record, "cpu", "peer") > 0 for record in records.values())
    kernels = records["linear_small"]["devices"]["cpu"]["kernels"]
    assert sum(kernel["flops"] for kernel in kernels) >= 2 * 32 * 256 * 256
