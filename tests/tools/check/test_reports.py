"""Shards, merging, and the report formats."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

NAMES = ["a", "b", "c", "d", "e"]
FORMATS = ["--junit", "r.xml", "--markdown", "r.md", "--html", "r.html"]


def run_shards(space, count, *options):
    return [space.check("--shard", f"{i}/{count}", *options, report=f"{i}.json") for i in range(1, count + 1)]


def test_shards_cover_each_case_once_and_merge(space):
    space.cases(*NAMES)
    shards = run_shards(space, 3)
    assert [(shard.code, list(shard.statuses())) for shard in shards] == [(0, ["a", "d"]), (0, ["b", "e"]), (0, ["c"])]
    merged = space.isorun("report", "3.json", "1.json", "2.json", report="all.json")
    assert (merged.code, merged.statuses()) == (0, dict.fromkeys(NAMES, "pass"))
    assert space.isorun("report", "all.json").report == merged.report


def test_a_missing_or_repeated_shard_fails_the_report(space):
    space.cases(*NAMES)
    run_shards(space, 3)
    outcome = space.isorun("report", "1.json", "1.json", "3.json", *FORMATS)
    assert outcome.code == 1
    assert outcome.report["problems"] == [
        "shard 1/3 of the run on mock is given 2 times",
        "shard 2/3 of the run on mock is missing",
    ]
    for text in outcome.out, *((space.folder / name).read_text() for name in FORMATS[1::2]):
        assert "shard 2/3 of the run on mock is missing" in text


def test_shards_of_different_selections_do_not_complete_each_other(space):
    space.cases(*NAMES)
    run_shards(space, 2)
    space.check("--shard", "2/2", "--exclude", "suite/a", report="2.json")
    assert space.isorun("report", "1.json", "2.json").code == 1


def test_shards_are_balanced_by_earlier_durations(space):
    space.cases(*NAMES)
    earlier = space.check().report
    for result in earlier["results"]:
        result["seconds"] = 10 if result["case"] == "suite/c" else 1
    (space.folder / "earlier.json").write_text(json.dumps(earlier))
    shards = run_shards(space, 2, "--durations", "earlier.json")
    assert [list(shard.statuses()) for shard in shards] == [["c"], ["a", "b", "d", "e"]]


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "1/0", "a/b"])
def test_a_bad_shard_is_refused(space, shard):
    space.cases("a")
    assert space.check("--shard", shard).code == 2


def test_machines_become_columns(space):
    space.cases("a")
    for machine in "left", "right":
        space.check("--machine", machine, report=f"{machine}.json")
    merged = space.isorun("report", "left.json", "right.json")
    assert (merged.code, [column["label"] for column in merged.report["columns"]]) == (
        0,
        ["mock on left", "mock on right"],
    )


@pytest.mark.parametrize("text", ["", "{}", '{"format": "isorun-check", "version": 2}', '{"format": "isorun-check"}'])
def test_other_files_are_refused_by_name(space, text):
    (space.folder / "other.json").write_text(text)
    outcome = space.isorun("report", "other.json")
    assert outcome.code == 2
    assert "other.json: " in outcome.err


def test_an_unwritable_report_is_refused_before_any_case_runs(space):
    space.cases("flake")
    assert space.check("--html", "no/such/folder.html").code == 2
    assert not (space.folder / "suite/flake/flaked").exists()


@pytest.fixture
def hostile(space):
    space.cases("hostile", "fine", "<b>|`name`")
    return space.check(*FORMATS)


def test_messages_stay_text_in_the_terminal_junit_and_markdown(space, hostile):
    message = hostile.result("hostile")["message"]
    assert "\x1b" in message
    assert "\x1b" not in hostile.out
    (suite,) = ElementTree.parse(space.folder / "r.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert suite[0].get("name") == "suite/<b>|`name`"
    assert suite.find("testcase/failure").text.startswith(message.replace("\x1b", "\\x1b"))
    row = (space.folder / "r.md").read_text().splitlines()[-1]
    assert row.startswith("| suite/hostile | import | mock | \\<img ")
    assert row.replace("\\|", "").count("|") == 8


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_draws_the_matrix_and_keeps_messages_as_text(space, hostile):
    page = space.folder / "r.html"
    actions = """document.querySelector("#grid .fail button").click();
        const search = document.querySelector("input");
        search.value = "NAME";
        search.dispatchEvent(new Event("input", {bubbles: true}));"""
    page.write_text(page.read_text().replace("</body>", f"<script>{actions}</script></body>"))
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    browser += [f"--user-data-dir={space.folder}/profile", "--dump-dom", page.as_uri()]
    dom = subprocess.run(browser, capture_output=True, text=True, timeout=300, check=True).stdout
    assert "<title>isorun check</title>" in dom
    assert "1 of 3 cases" in dom
    assert '<th scope="row">suite/&lt;b&gt;|`name`</th>' in dom
    assert '<dd class="">&lt;img src=x' in dom
