"""The manual's links lead somewhere, and the architecture page shows what the compiler really writes."""

import os
import re
import subprocess

import numpy as np
import onnx
import onnx.parser
from folders import COMMAND, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*/*.md"))]
SHOWN_LINES = 36


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_worked_example_is_current(tmp_path):
    page = ROOT / "docs/internals/architecture.md"
    text = page.read_text()
    graph = re.search(r"```onnx\n(.*?)```", text, re.DOTALL)[1]
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph)
    for name, shape in {"weights": (64, 16), "bias": (16,)}.items():
        values = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, tmp_path / "model.onnx")
    command = [COMMAND, "compile", "model.onnx", "-t", "cpu:x86-64-v3", "-o", "model.isorun", "--dump-ir", "ir"]
    subprocess.run(command, cwd=tmp_path, check=True)

    def dump(block):
        (file,) = tmp_path.glob(f"ir/*{block[1]}")
        lines = file.read_text().strip().splitlines()
        shown = lines if len(lines) <= SHOWN_LINES else [*lines[:SHOWN_LINES], "..."]
        return "\n".join([f"```{block[1]}", *shown, "```"])

    current, count = re.subn(r"```(\w+\.txt)\n.*?```", dump, text, flags=re.DOTALL)
    assert count == 4
    if os.environ.get("ISORUN_UPDATE_DOCS"):
        page.write_text(current)
    assert page.read_text() == current, "run this test with ISORUN_UPDATE_DOCS=1"
