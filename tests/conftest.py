"""The package under test is the one in the build folder, and a test has the same data whatever else is run."""

import os
import sys

import draws
import pytest
from folders import BUILD

sys.path.insert(0, str(BUILD / "python"))
# The tests use ONNX Runtime as a reference, and report nothing to anyone.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def pytest_collectstart(collector):
    """A file draws the data of its cases as it is imported."""
    if isinstance(collector, pytest.Module):
        draws.restart(0)


@pytest.fixture(autouse=True)
def fresh_draws():
    draws.restart(1)
