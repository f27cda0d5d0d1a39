"""A test has the same data whichever tests are run, and in whatever order."""

import shutil
import subprocess
import sys

from folders import ROOT

TESTS = """
from draws import RANDOM

AT_IMPORT = RANDOM.random()

def test_first():
    print("\\ndrew", __name__, "first", AT_IMPORT, RANDOM.random())

def test_second():
    print("\\ndrew", __name__, "second", AT_IMPORT, RANDOM.random())
"""


def test_data_does_not_depend_on_the_other_tests(tmp_path):
    for name in "conftest.py", "support/draws.py", "support/folders.py":
        shutil.copy(ROOT / "tests" / name, tmp_path)
    for name in "test_a.py", "test_b.py":
        (tmp_path / name).write_text(TESTS)

    def drawn(*tests):
        command = [sys.executable, "-m", "pytest", "-s", *tests]
        lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
        return [line for line in lines if line.startswith("drew")]

    together = drawn("test_a.py", "test_b.py")
    assert len(together) == 4
    assert drawn("test_b.py::test_second") == together[3:]
