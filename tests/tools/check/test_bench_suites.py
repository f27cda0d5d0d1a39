"""`isorun bench` on suites: plans, presets, shards and resuming."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
TIMED = "timed=" + shlex.join([sys.executable, str(Path(__file__).with_name("timed_worker.py"))])
BRIEF = ["--rounds", "1", "--seconds", "0.001"]
SUITE = """
[model.a]
source = "suite/a"
sizes = { n = 2 }

[model.fatal]
source = "suite/fatal"
sizes = { n = 2 }

[device.little]
device = "cpu"
tags = ["phone"]

[[benchmark]]
presets = "quick"
models = ["a", "fatal"]
threads = [1, 2]

[[benchmark]]
presets = ["nightly", "large"]
models = "a"
devices = ["cuda", "vulkan"]
precision = "f16"
sizes = [{ n = 8, unused = 1 }, { n = 9 }]

[[benchmark]]
presets = ["phone", "large"]
models = ["a", "fatal"]
devices = "little"
"""
QUICK = [f"{model}/cpu/threads={threads}/n=2" for model in ("a", "fatal") for threads in (1, 2)]


@pytest.fixture
def suite(space):
    for name in "a", "fatal":
        space.case(name, "g (float[n,3] x) => (float[n,3] y) { y = Identity(x) }")
    (space.folder / "suite.toml").write_text(SUITE)
    return space


def run(space, *options, suite="suite.toml"):
    return subprocess.run(**space.command("bench", suite, "--engine", TIMED, *options), capture_output=True)


def listed(space, *options, suite="suite.toml"):
    process = run(space, "--list", *options, suite=suite)
    assert process.returncode == 0, process.stderr
    return re.findall(r"^ *(\w+/\S+) ", process.stdout, re.MULTILINE)


def test_large_benchmarks_run_only_when_asked_for(suite):
    assert listed(suite) == QUICK
    assert listed(suite, "--preset", "nightly") == ["a/cuda/f16/n=8", "a/cuda/f16/n=9"]
    assert "the suite has large, nightly, phone, quick" in run(suite, "--preset", "weekly").stderr


def test_presets_come_from_trailers_and_labels(suite):
    (suite.folder / "wanted").write_text(
        "Speed up benchmarks: large ones\n\nBenchmarks: quick, phone\nbenchmarks:phone\n"
    )
    assert sorted(listed(suite, "--presets-from", "wanted")) == sorted([*QUICK, "a/little/n=2", "fatal/little/n=2"])


def test_a_benchmark_that_is_listed_twice_is_planned_once(suite):
    assert listed(suite, "--preset", "quick,phone", "-d", "vm", "--threads", "1") == [
        "a/vm/threads=1/n=2",
        "fatal/vm/threads=1/n=2",
    ]


def test_the_jobs_of_a_matrix_cover_the_plan_once(suite):
    presets = ["--preset", "quick,large"]
    jobs = json.loads(run(suite, *presets, "--matrix", "gpu=1,phone=5,default=3").stdout)["include"]
    assert [job["shard"] for job in jobs] == ["cpu=1/3", "cpu=2/3", "cpu=3/3", "cuda=1/1", "little=1/2", "little=2/2"]
    shares = [name for job in jobs for name in listed(suite, *presets, "--shard", job["shard"])]
    assert sorted(shares) == sorted(listed(suite, *presets))


def test_shards_are_balanced_by_recorded_durations(suite):
    report = suite.isorun("bench", "suite.toml", *BRIEF).report
    for measurement, seconds in zip(report["measurements"], [1, 1, 9, 1], strict=True):
        measurement["seconds"] = seconds
    (suite.folder / "earlier.json").write_text(json.dumps(report))
    assert listed(suite, "--shard", "1/2", "--durations", "earlier.json") == [QUICK[2]]


@pytest.mark.parametrize("jobs", [1, 4])
def test_identical_compilations_happen_once(suite, jobs):
    measurements = suite.isorun("bench", "suite.toml", *BRIEF, "-j", jobs).report["measurements"]
    assert [measurement["id"] for measurement in measurements] == QUICK
    assert len({measurement["compile_seconds"][0] for measurement in measurements}) == 2


def test_with_jobs_all_is_prepared_before_anything_is_timed(suite):
    assert run(suite, *BRIEF, "--vs", "timed", "-j", "4").returncode == 0
    events = (suite.folder / "events.txt").read_text().splitlines()
    assert events[:4] == ["load cpu"] * 4
    assert set(events[4:]) == {"time cpu"}


def test_a_killed_run_resumes(suite):
    suite.environment["TMPDIR"] = str(suite.folder)
    options = [*BRIEF, "--vs", "timed", "--json", "results.json", "--resume"]
    (suite.folder / "armed").touch()
    assert run(suite, *options).returncode == -9
    before = json.loads((suite.folder / "results.json").read_text())
    assert (before["is_complete"], len(before["measurements"])) == (False, 4)
    (suite.folder / "armed").unlink()
    assert run(suite, *options).returncode == 0
    after = json.loads((suite.folder / "results.json").read_text())
    assert (after["is_complete"], after["run"], len(after["measurements"])) == (True, before["run"], 8)
    assert after["measurements"][:4] == before["measurements"]
    assert "another machine or commit" in run(suite, *options, "--commit", "other").stderr


def test_a_device_has_its_cores_and_its_architecture(suite):
    core = max(os.sched_getaffinity(0))

    def with_keys(keys, *options):
        (suite.folder / "suite.toml").write_text(SUITE.replace('tags = ["phone"]', keys))
        return suite.isorun("bench", "suite.toml", "--preset", "phone", "--engine", TIMED, *BRIEF, *options)

    pinned = with_keys(f'cores = {core}\narchitecture = "{os.uname().machine}"', "--vs", "timed/little")
    assert pinned.report["measurements"][1]["identity"]["name"] == f"1 on [{core}]"
    assert "does not offer all of the cores" in with_keys(f"cores = [{core}, 1023]").err
    assert "needs a machine of the architecture vax" in with_keys('architecture = "vax"').err


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('source = "suite/a"', 'sauce = "suite/a"', 'unknown key "sauce"'),
        ("threads = [1, 2]", "threads = [1, 0]", '"threads" takes a whole number'),
        ('models = "a"', 'models = "b"', "there is no table [model.b]"),
        ('precision = "f16"', 'precision = "f8"', 'unknown precision "f8"'),
        ('presets = "quick"', "presets = quick", "Error while parsing"),
        ("sizes = { n = 2 }", "ranges = { x = [3, 1] }", '"x" takes a whole number from 3'),
        ("[device.little]", '[device."a/b"]', "becomes part of ids"),
    ],
)
def test_a_bad_suite_gets_its_line_and_the_cause(suite, old, new, words):
    (suite.folder / "suite.toml").write_text(SUITE.replace(old, new, 1))
    process = run(suite, "--list")
    line = SUITE.splitlines().index(old) + 1
    assert process.returncode == 2
    assert f"suite.toml:{line}: " in process.stderr
    assert words in process.stderr


def test_the_projects_suite_has_all_its_models(space):
    own = ROOT / "benchmarks/suite.toml"
    assert len(listed(space, suite=own)) >= 20
    assert len(listed(space, "--preset", "large", suite=own)) >= 50


def test_the_projects_quick_models_run(space):
    outcome = space.isorun("bench", ROOT / "benchmarks/suite.toml", *BRIEF, "--filter", "batch=1", "--reference", "vm")
    assert outcome.code == 0, outcome.out + outcome.err
    assert len(outcome.report["measurements"]) == 8
