"""The package under test is the one in the build folder."""

import os
import sys

from folders import BUILD

sys.path.insert(0, str(BUILD / "python"))
# The tests use ONNX Runtime as a reference, and report nothing to anyone.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
