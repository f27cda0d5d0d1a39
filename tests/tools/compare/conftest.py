"""Writes benchmark results with chosen times in a temporary folder, and runs isorun there."""

import json
import subprocess

import pytest
from folders import COMMAND

ISORUN = COMMAND
MACHINE = {"host": "lab", "cpu": "Test CPU", "cores": 4, "system": "Linux"}


def process_run(number, seconds):
    """`seconds` is a time, or that of each turn."""
    turns = seconds if isinstance(seconds, list) else [seconds]
    times = dict.fromkeys(["mean", "median", "min", "p99", "first_run_seconds"], sorted(turns)[len(turns) // 2])
    others = {"deviation": 0, "load_seconds": 1, "peak_host_bytes": 1 << 26, "peak_device_bytes": 0}
    return {"round": number, "calls": 100, "turns": turns, **times, **others}


class Laboratory:
    markup = "</script><img src=x onerror=alert(1)>|`a`\n\x1b[31m@all"

    def __init__(self, folder):
        self.folder = folder

    @staticmethod
    def steady(seconds, runs=14):
        return [seconds * (1 + i % 5 / 1000) for i in range(runs)]

    @staticmethod
    def measurement(name, times=(), engine="isorun", device="Test CPU", **members):
        identity = {"engine": engine, "version": "1", "kind": "cpu", "name": device, "vendor": "", "driver": ""}
        return {
            "id": name,
            "engine": engine,
            "identity": {**identity, "software": False, "capabilities": []},
            "outcome": "ok",
            **dict.fromkeys(["message", "reference"], ""),
            **dict.fromkeys(["error", "flops", "peak_flops", "seconds"], 0),
            "compile_seconds": [],
            "counters": {},
            "runs": [process_run(number, seconds) for number, seconds in enumerate(times)],
            **members,
        }

    def results(self, name, measurements, number=0, subject="A change", cpu="Test CPU", **members):
        """Writes NAME.json, as measured at the commit of this number."""
        commit = {"hash": f"c{number:09}", "subject": subject, "time": 1_700_000_000 + number * 9000, "is_dirty": False}
        results = {
            "format": "isorun-bench",
            "version": 1,
            "run": name,
            "pair": "",
            "started": 1_800_000_000,
            "machine": {**MACHINE, "cpu": cpu},
            "commit": commit,
            "shard": 1,
            "shards": 1,
            "is_complete": True,
            "measurements": measurements,
            **members,
        }
        (self.folder / f"{name}.json").write_text(json.dumps(results))
        return f"{name}.json"

    def start(self, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([ISORUN, *words], cwd=self.folder, text=True, **pipes)

    def isorun(self, *words):
        return subprocess.run([ISORUN, *words], cwd=self.folder, text=True, capture_output=True, timeout=300)

    def read(self, name):
        return (self.folder / name).read_text()


@pytest.fixture
def lab(tmp_path):
    return Laboratory(tmp_path)
