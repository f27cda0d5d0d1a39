"""The expectations file, and --update."""

import tomllib

import pytest


def entry(cases, stage="numeric", **keys):
    keys = {"cases": cases, **({"stage": stage} if stage else {}), "reason": "known", **keys}
    return "[[expect]]\n" + "".join(f"{key} = {value!r}\n" for key, value in keys.items())


def check(space, text, *options, **keywords):
    (space.folder / "expect.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return space.check("--expect", "expect.toml", *options, **keywords)


def update(space, text, *options, **keywords):
    """Gives the new text, having seen that it is stable and that the run then passes."""
    assert check(space, text, "--update", *options, **keywords).code == 0
    new = (space.folder / "expect.toml").read_bytes()
    assert check(space, new, *options, **keywords).code == 0
    assert "already up to date" in check(space, new, "--update", *options, **keywords).err
    return new.decode()


def test_known_failures_pass_the_run(space):
    space.cases("wrong_value", "wrong_shape", "hang", "flake", "fine")
    text = entry("wrong_*", owner="ana") + entry("suite/hang", None, policy="skip") + entry("f*", None, policy="flaky")
    outcome = check(space, text)
    assert outcome.code == 0
    assert outcome.statuses() == {
        "fine": "pass",
        "hang": "skip",
        **dict.fromkeys(["flake", "wrong_shape", "wrong_value"], "expected-failure"),
    }
    assert outcome.result("wrong_value")["owner"] == "ana"


def test_an_unexpected_pass_and_an_unexpected_stage_fail(space):
    space.cases("fine", "crash")
    outcome = check(space, entry(["fine", "crash"]))
    assert (outcome.code, outcome.statuses()) == (1, {"crash": "fail", "fine": "unexpected-pass"})
    assert outcome.out.count("line 1 of the expectations says that it fails at numeric") == 2


def test_skipping_everything_is_never_a_green_run(space):
    space.cases("fine")
    assert check(space, entry("*", None, policy="skip")).report["problems"] == ["no case was run"]


def test_a_pattern_that_matches_nothing_is_reported_where_its_suite_was_searched(space):
    space.cases("fine", "other")
    text = entry("suite/gone") + entry("elsewhere/thing")
    outcome = check(space, text, "--filter", "fine")
    assert (outcome.code, outcome.report["problems"]) == (1, ['expect.toml:2: "suite/gone" matches no case'])
    assert "suites that are not in this run: elsewhere" in outcome.err
    assert check(space, text, paths=["suite/fine"]).code == 0


def test_conditions(space):
    holding = [{"engine": "mock"}, {"device": ["cuda", "cpu"]}, {"vendor": "acme"}, {"driver": "*7.?"}]
    holding += [{"capability": ["float64", "!int64"]}, {"mode": "plain"}]
    failing = [{"engine": "isorun"}, {"device": "cuda"}, {"vendor": "AMD"}, {"driver": "7"}, {"capability": "!float64"}]
    failing += [{"mode": "symbolic"}, {"engine": "mock", "capability": "int64"}]
    names = {f"import_error_{number}": keys for number, keys in enumerate(holding + failing)}
    space.cases(*names)
    statuses = check(space, "".join(entry(name, "import", **keys) for name, keys in names.items())).statuses()
    assert [statuses[name] for name in names] == ["expected-failure"] * len(holding) + ["fail"] * len(failing)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('ownr = "ana"', ':7: unknown key "ownr"'),
        ('policy = "flakey"', ':7: unknown policy "flakey"; choose from strict, flaky, skip'),
        ("owner = 3", ':7: "owner" takes text'),
        ('owner = "ana', ":7: "),
        ("device = []", ':7: "device" is an empty list'),
        ("[[expects]]", ':7: found "expects"'),
        ('[[expect]]\ncases = "a"\nstage = "run"', ':7: this entry gives no "reason"'),
        ('[[expect]]\ncases = "a"\nreason = "b"', ':7: this entry needs the "stage"'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_typo_gets_its_line(space, line, message, encoding):
    space.cases("fine")
    text = f"# A comment\n\n{entry('fine')}{line}\n"
    outcome = check(space, (text if encoding == "utf-8" else text.replace("\n", "\r\n")).encode(encoding))
    assert outcome.code == 2
    assert f"expect.toml{message}" in outcome.err


def test_a_file_saved_on_windows_reads_the_same_and_stays_so(space):
    space.cases("wrong_value", "fine")
    kept = entry("wrong_value").replace("'known'", '"""two\nlines"""')
    windows = lambda text: "\ufeff" + text.replace("\n", "\r\n")  # noqa: E731
    assert check(space, windows(kept)).result("wrong_value")["reason"] == "two\nlines"
    assert update(space, windows(kept + entry("fine"))) == windows(kept)


def test_update_keeps_comments_and_reasons(space):
    space.cases("fine", "fine_é", "fine_too", "wrong_value", "wrong_shape", "wrong_type", "crash", "import_error")
    before = """# Our failures.

# Seen in spring.
[[expect]]
cases = [
  "suite/fine",  # Nearly there.
  "suite/wrong_value",  # The hard one.
  "suite/gone",
]
stage = "numeric"  # So far.
reason = "rounding"

[[expect]]
cases = ["fine_é", "wrong_shape", "fine_too"]
stage = "numeric"
reason = "layout"

[[expect]]
cases = "crash"
# Ask upstream.
stage = "run"
reason = "driver bug"
owner = "ana"

[[expect]]
cases = "elsewhere/thing"
stage = "run"
reason = "not in this run"
"""
    after = update(space, before)
    assert after.startswith("""# Our failures.

# Seen in spring.
[[expect]]
cases = [
  "suite/wrong_value",  # The hard one.
]
stage = "numeric"  # So far.
reason = "rounding"
""")
    assert "# Ask upstream.\n" in after
    entries = {str(entry.pop("cases")): entry for entry in tomllib.loads(after)["expect"]}
    here = {"engine": "mock", "device": "mock", "mode": "plain"}
    assert entries["suite/crash"] == {**here, "stage": "crash", "reason": "driver bug", "owner": "ana"}
    assert entries["suite/import_error"]["reason"] == "no such operator"
    assert entries["['wrong_shape']"]["reason"] == "layout"
    assert entries["suite/wrong_type"]["status"] == "new"
    assert len(entries) == 6


def test_update_narrows_a_pattern_and_a_device_list(space):
    space.cases("wrong_value", "wrong_no_more", "hostile")
    entries = tomllib.loads(update(space, entry("wrong_*"), devices="mock,mock/sound"))["expect"]
    assert [(entry["cases"], entry["device"]) for entry in entries] == [
        ("suite/hostile", "mock"),
        ("suite/wrong_value", "mock"),
    ]
    assert entries[1]["reason"] == "known"


def test_update_tells_a_device_from_others_of_its_kind(space):
    space.cases("wrong_value")
    text = update(space, "", "--engine", f"cpu={space.mock_command}", devices="cpu,cpu/sound")
    assert tomllib.loads(text)["expect"][0]["device"] == ["cpu", "!cpu/sound"]


def test_update_leaves_cases_that_were_not_run(space):
    space.cases("fine", "fine_too", "wrong_value")
    (only,) = tomllib.loads(update(space, entry("suite/*"), "--filter", "fine"))["expect"]
    assert only["cases"] == "suite/wrong_value"


def test_update_starts_a_file_and_marks_a_flake(space):
    space.cases("flake")
    assert space.check("--expect", "new.toml", "--update").code == 0
    (only,) = tomllib.loads((space.folder / "new.toml").read_text())["expect"]
    assert only["policy"] == "flaky"
