"""Import this before ONNX Runtime. The benchmarks use that as a peer, and report nothing to anyone."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
