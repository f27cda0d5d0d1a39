"""`isorun compare`. Its statistics are tested in tests/tools/harness/statistics."""

import json
import random

import pytest


def compare(lab, before, after, *options, pair="p", **members):
    base, new = lab.results("base", before, pair=pair), lab.results("new", after, 1, pair=pair, **members)
    outcome = lab.isorun("compare", base, new, "--json", "c.json", "--markdown", "c.md", *options)
    outcome.report, outcome.markdown = json.loads(lab.read("c.json")), lab.read("c.md")
    outcome.verdicts = {time["id"]: time["verdict"] for time in outcome.report["times"]}
    return outcome


def suite(lab, factors, runs=14, **members):
    return [lab.measurement(name, lab.steady(factor / 100, runs), **members) for name, factor in factors.items()]


def scaled(lab, factors, *options, runs=14, **members):
    return compare(lab, suite(lab, dict.fromkeys(factors, 1), runs), suite(lab, factors, runs), *options, **members)


@pytest.mark.parametrize("pair", ["p", ""])
def test_only_a_regression_fails(lab, pair):
    outcome = scaled(lab, {"slow": 1.1, "fast": 0.8, "same": 1.02}, pair=pair)
    assert outcome.verdicts == {"slow": "regression", "fast": "improvement", "same": "unchanged"}
    assert (outcome.returncode, outcome.report["paired"]) == (1, bool(pair))
    assert outcome.stdout.endswith("isorun compare: 1 regression, 1 improvement, 1 unchanged\n")
    assert ("not run in alternation" in outcome.markdown) == (not pair)
    assert scaled(lab, {"fast": 0.8, "same": 1.02}, pair=pair).returncode == 0


def test_the_minimum_effect_can_be_chosen(lab):
    assert scaled(lab, {"a": 1.03}, "--min-effect", "2").verdicts == {"a": "regression"}


def test_too_few_runs_say_how_many_are_needed(lab):
    outcome = scaled(lab, {"a": 2}, runs=3)
    (time,) = outcome.report["times"]
    assert (outcome.returncode, time["verdict"], time["runs_needed"], time["interval"]) == (0, "inconclusive", 7, None)
    assert "take 7 runs of each side" in outcome.stdout


def test_pairs_of_turns_see_through_a_load_that_hides_the_change_from_separate_runs(lab):
    noise = random.Random(1)
    load = [[noise.uniform(1, 4) for _ in range(5)] for _ in range(12)]
    before = [lab.measurement("a", load)]
    after = [lab.measurement("a", [[1.1 * turn * noise.uniform(0.99, 1.01) for turn in run] for run in load])]
    after[0]["runs"].reverse()
    assert compare(lab, before, after).report["times"][0]["ratio"] == pytest.approx(1.1, abs=0.005)
    assert compare(lab, before, after).verdicts == {"a": "regression"}
    assert compare(lab, before, after, pair="").verdicts == {"a": "inconclusive"}


def test_other_hardware_is_warned_of(lab):
    assert scaled(lab, {"a": 1}).report["warnings"] == []
    assert "The machines differ" in scaled(lab, {"a": 1}, cpu="Other CPU").markdown
    outcome = compare(lab, suite(lab, {"a": 1}), suite(lab, {"a": 1}, device="Other GPU"))
    assert '"Test CPU" became "Other GPU"' in outcome.stdout


def test_a_change_in_another_engine_is_blamed_on_the_machine(lab):
    outcome = compare(lab, suite(lab, {"a": 1}, engine="peer"), suite(lab, {"a": 2}, engine="peer"), pair="")
    assert outcome.returncode == 0
    assert "the machine may be the cause" in outcome.stdout


def test_other_engines_in_one_half_of_a_pair_are_not_called_added(lab):
    assert compare(lab, [], suite(lab, {"a": 1}, engine="peer")).report["uncompared"] == []


def test_what_cannot_be_compared_is_listed_and_a_new_failure_fails(lab):
    def failing(*names):
        return [lab.measurement(name, outcome="wrong", message="output 0 differs") for name in names]

    before = suite(lab, {"missing": 1}) + failing("fixed", "still-failing")
    after = suite(lab, {"added": 1, "fixed": 1}) + failing("still-failing")
    assert compare(lab, before, after).returncode == 0
    outcome = compare(lab, before + suite(lab, {"broken": 1}), after + failing("broken"))
    assert outcome.returncode == 1
    assert [entry["id"] == entry["state"] for entry in outcome.report["uncompared"]] == [True] * 5
    assert "| broken | broken | wrong: output 0 differs |" in outcome.markdown


def test_an_incomplete_run_does_not_pass(lab):
    outcome = scaled(lab, {"a": 1}, is_complete=False)
    assert (outcome.returncode, outcome.report["warnings"]) == (1, ["The new results are incomplete."])


def test_counters_are_exact_and_compile_times_are_tested_when_there_are_enough(lab):
    def compiled(code_bytes, seconds):
        counters = {"code_bytes": code_bytes, "dispatches": 3}
        return [
            lab.measurement("once", counters=counters, compile_seconds=[seconds]),
            lab.measurement("often", compile_seconds=lab.steady(seconds)),
        ]

    outcome = compare(lab, compiled(1 << 30, 1), compiled((1 << 30) + 1, 2))
    assert outcome.report["counters"] == [{"id": "once", "counter": "code_bytes", "base": 2**30, "new": 2**30 + 1}]
    assert outcome.verdicts == {"often": "regression"}
    assert [time["id"] for time in outcome.report["untested"]] == ["once"]


def test_markdown_leads_with_the_top_three_and_fits_a_comment(lab):
    factors = {f"{'model' * 20}{i}": 1 for i in range(700)} | {f"slow{i}": 1 + i / 10 for i in range(1, 6)}
    markdown = scaled(lab, factors, runs=18).markdown
    shown = markdown.split("<details>")[0]
    assert "Compares c000000001 (A change) with the base, c000000000" in shown
    assert "### Regressions (top 3 of 5)" in shown
    assert [line.split()[1] for line in shown.splitlines() if "slow" in line] == ["slow5", "slow4", "slow3"]
    assert "more are only in the JSON" in markdown
    assert len(markdown) < 65536


def test_names_and_messages_stay_text(lab):
    after = [lab.measurement(lab.markup, outcome="failed", message=lab.markup)]
    outcome = compare(lab, [], after, subject=lab.markup, cpu=lab.markup)
    assert outcome.report["uncompared"][0]["id"] == lab.markup
    assert "\x1b" not in outcome.stdout + outcome.markdown
    assert outcome.markdown.count("<img") == outcome.markdown.count("\\<img") == 4
    (row,) = (line for line in outcome.markdown.splitlines() if "| broken |" in line)
    assert row.replace("\\|", "").count("|") == 4


@pytest.mark.parametrize("text", ["", "[]", '{"format": "isorun-bench", "version": 99}', '{"format": "isorun-check"}'])
def test_other_files_are_refused_by_name(lab, text):
    (lab.folder / "other.json").write_text(text)
    outcome = lab.isorun("compare", lab.results("base", []), "other.json")
    assert outcome.returncode == 2
    assert "other.json: " in outcome.stderr
