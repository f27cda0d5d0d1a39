#!/usr/bin/env bash
# Sets up, builds, trains a small model, and runs it on every device found.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/build.sh isorun isorun-rt
echo "demo: training a small network to read digits" >&2
# Its matrices are too small to gain from threads.
OPENBLAS_NUM_THREADS=1 .venv/bin/python examples/digits/train.py build/digits
.venv/bin/python examples/digits/run_everywhere.py build/release/bin build/digits
