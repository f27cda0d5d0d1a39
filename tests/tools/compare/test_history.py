"""`isorun report` on benchmark results: merging, the history, and the dashboard."""

import contextlib
import html
import json
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest


def sql(lab, statement):
    with contextlib.closing(sqlite3.connect(lab.folder / "h.db")) as database, database:
        return database.execute(statement).fetchall()


def shards(lab, count, side="run", seconds=1, runs=14, **members):
    def shard(i):
        measurements = [lab.measurement(f"b{i}", lab.steady(seconds, runs))]
        return lab.results(f"{side}{i}", measurements, **{"shard": i, "shards": count, "pair": f"p{i}", **members})

    return [shard(i) for i in range(1, count + 1)]


def add(lab, *files):
    outcome = lab.isorun("report", *files, "--history", "h.db")
    assert outcome.returncode < 2, outcome.stderr
    return (lab.folder / "h.db").read_bytes()


def test_shards_merge_in_any_order_and_stay_paired(lab):
    base, new = shards(lab, 3, "base"), shards(lab, 3, "new", 2)
    assert lab.isorun("report", *base, base[0], "--json", "base.json").returncode == 0
    assert lab.isorun("report", *reversed(new), "--json", "new.json").returncode == 0
    report = json.loads(lab.isorun("compare", "base.json", "new.json", "--json", "-").stdout)
    assert (report["paired"], report["counts"]["regression"], report["times"][0]["runs"]) == (True, 3, 14)
    assert lab.isorun("report", "new.json", new[0], "--json", "-").stdout == lab.read("new.json")


def test_repeats_are_pooled_into_enough_runs(lab):
    for side, seconds in ("base", 1), ("new", 2):
        repeats = [lab.results(f"{side}{i}", [lab.measurement("a", [seconds] * 4)], pair=f"p{i}") for i in (1, 2)]
        lab.isorun("report", *repeats, "--json", f"{side}.json")
    assert lab.isorun("compare", "base1.json", "new1.json").returncode == 0
    assert lab.isorun("compare", "base.json", "new.json").returncode == 1


def test_a_missing_shard_fails_the_report(lab):
    outcome = lab.isorun("report", *shards(lab, 3)[::2], "--markdown", "-", "--json", "all.json")
    assert outcome.returncode == 1
    assert "Of 3 shards, these are missing: 2." in outcome.stdout
    assert lab.isorun("report", "all.json").returncode == 1


@pytest.mark.parametrize(
    ("difference", "reason"),
    [({"number": 1}, "cannot be merged"), ({"cpu": "Other"}, "different hardware"), ({"pair": "p"}, "two halves")],
)
def test_what_does_not_belong_together_is_not_merged_but_may_join_the_history(lab, difference, reason):
    measurements = [lab.measurement("a", [1])]
    files = lab.results("one", measurements, pair="p"), lab.results("two", measurements, **difference)
    outcome = lab.isorun("report", *files, "--json", "all.json")
    assert outcome.returncode == 2
    assert reason in outcome.stderr
    add(lab, *files)
    assert sql(lab, "SELECT count(*) FROM points") == [(2,)]


def test_engines_are_shown_side_by_side(lab):
    file = lab.results("run", [lab.measurement("a", [0.002]), lab.measurement("a", [0.003], engine="peer")])
    assert "| a | 2.00 ms | 3.00 ms (1.50x) |" in lab.isorun("report", file, "--markdown", "-").stdout


@pytest.mark.parametrize("merged_first", [False, True])
def test_importing_again_changes_nothing_even_when_merged(lab, merged_first):
    files = shards(lab, 2)
    lab.isorun("report", *files, "--json", "all.json")
    first = add(lab, *(["all.json"] if merged_first else files))
    assert sql(lab, "SELECT count(*) FROM points") == [(2,)]
    assert add(lab, *files) == add(lab, "all.json") == first


def test_a_resumed_run_adds_only_what_is_new(lab):
    add(lab, lab.results("run", [lab.measurement("a", [1])], is_complete=False))
    add(lab, lab.results("run", [lab.measurement("a", [1, 2, 3]), lab.measurement("b", [4])]))
    assert sql(lab, "SELECT run, processes, seconds FROM points ORDER BY series") == [(1, 3, 2), (1, 1, 4)]


def test_writers_that_race_to_make_the_history_all_get_in(lab):
    files = [lab.results(f"run{i}", [lab.measurement(f"b{j}", [1]) for j in range(50)], i) for i in range(6)]
    writers = [lab.start("report", file, "--history", "h.db", "--html", "h.html") for file in files * 2]
    errors = [writer.communicate(timeout=300)[1] for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * 12, errors
    assert sql(lab, "PRAGMA integrity_check") == [("ok",)]
    assert sql(lab, "SELECT count(*), count(DISTINCT run), count(DISTINCT series) FROM points") == [(300, 6, 50)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [("PRAGMA user_version = 1000", "use a newer isorun"), ("PRAGMA application_id = 0", "not a history")],
)
def test_a_newer_or_foreign_database_is_refused_and_left_alone(lab, change, reason):
    first, second = shards(lab, 2)
    add(lab, first)
    sql(lab, change)
    before = (lab.folder / "h.db").read_bytes()
    outcome = lab.isorun("report", second, "--history", "h.db")
    assert (outcome.returncode, (lab.folder / "h.db").read_bytes()) == (2, before)
    assert reason in outcome.stderr


def test_a_history_that_is_missing_or_no_database_is_refused_by_name(lab):
    (file,) = shards(lab, 1)
    assert "h.db: there is no such history" in lab.isorun("report", "--history", "h.db").stderr
    assert f"{file}: file is not a database" in lab.isorun("report", file, "--history", file).stderr


# Each probe notes what the page shows after the actions before it.
ACTIONS = """
const seen = {};
const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
const set = (name, value) => Object.assign(document.forms[0].elements[name], {value})
  .dispatchEvent(new Event("input", {bubbles: true}));
const view = (name) => document.querySelector(`nav [value=${name}]`).click();
seen.names = texts("#list td:first-child");
seen.failure = texts(".failure");
set("search", "SLOW");
seen.shown = texts("#shown");
seen.shapes = [".noise", ".step", ".trend"].map((kind) => texts(`#chart ${kind}`).length);
view("engines");
seen.engines = texts("#list .chosen td");
view("changes");
seen.changes = texts("#list code, #list small, #list td:last-child");
set("metric", "dispatches");
seen.counters = texts("#list code, #list td:last-child");
seen.address = location.hash;
seen.images = document.images.length;
document.body.replaceChildren(JSON.stringify(seen));
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_dashboard_finds_the_commit_and_keeps_names_as_text(lab):
    def commit(i):
        seconds = (0.012 if i >= 25 else 0.01) * (1 + i * 7 % 5 / 1000)
        measurements = [
            lab.measurement("slow", [seconds], counters={"dispatches": 5 if i >= 10 else 4}),
            lab.measurement("slow", [0.024], engine="peer"),
            lab.measurement("flat", [1]),
            lab.measurement(lab.markup, outcome="failed", message=lab.markup),
        ]
        return lab.results(f"run{i}", measurements, i, lab.markup if i == 25 else "A change")

    add(lab, *map(commit, reversed(range(40))))
    assert lab.isorun("report", "--history", "h.db", "--html", "h.html").returncode == 0
    page = lab.folder / "h.html"
    page.write_text(page.read_text().replace("</body>", f"<script>{{{ACTIONS}}}</script></body>"))
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    browser += [f"--user-data-dir={lab.folder}/profile", "--dump-dom", page.as_uri()]
    dom = subprocess.run(browser, capture_output=True, text=True, timeout=300, check=True).stdout
    assert json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1])) == {
        "names": [lab.markup, "slow", "flat"],
        "failure": [f"isorun failed: {lab.markup}"],
        "shown": ["1 of 3 benchmarks"],
        "shapes": [3, 1, 2],
        "engines": ["slow", "12 ms ", "24 ms 1.99\N{MULTIPLICATION SIGN}"],
        "changes": ["c000000024..c000000025", f"2023-11-17 {lab.markup}", "+20.0%"],
        "counters": ["c000000009..c000000010", "+25.0%"],
        "address": "#view=changes&search=SLOW&metric=dispatches",
        "images": 0,
    }


@pytest.mark.skipif(not shutil.which("git"), reason="needs Git")
def test_the_script_keeps_a_history_on_the_remote_and_never_overwrites_a_newer_one(tmp_path):
    def script(clone, action):
        command = [Path(__file__).parents[3] / "scripts/benchmark_history.sh", action, "history"]
        return subprocess.run(command, cwd=tmp_path / clone, capture_output=True).returncode

    for words in "init --bare remote", "clone remote first", "clone remote second":
        subprocess.run(["git", *words.split()], cwd=tmp_path, capture_output=True, check=True)
    for clone in "first", "second":
        assert script(clone, "get") == 0
        (tmp_path / clone / "history/h.db").write_text(clone)
    assert [script("first", "put"), script("second", "put"), script("second", "get")] == [0, 1, 0]
    assert (tmp_path / "second/history/h.db").read_text() == "first"
    (tmp_path / "second/history/h.db").write_text("both")
    assert script("second", "put") == 0
