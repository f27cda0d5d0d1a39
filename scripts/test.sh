#!/usr/bin/env bash
# Sets up, builds and runs the tests. --long adds the suites that take minutes.
set -euo pipefail
cd "$(dirname "$0")/.."

case "$*" in
  "")
    selection=(-m "not long")
    suites=(cases)
    machines=(armv8.2)
    share=1/8
    ;;
  --long)
    selection=()
    suites=(cases devices modes large)
    machines=(armv8.2 armv8.6 riscv64 riscv64v riscv32)
    share=1/1
    export ISORUN_MATH_SAMPLES=300000 ISORUN_EXPR_SAMPLES=300000
    ;;
  *)
    echo "usage: scripts/test.sh [--long]" >&2
    exit 2
    ;;
esac

scripts/setup.sh "$@"
scripts/build.sh
if [[ $* == --long ]]; then
  install=(.venv/bin/python -m pip install --quiet --disable-pip-version-check)
  "${install[@]}" -r scripts/requirements-long.txt
  "${install[@]}" --no-deps --upgrade --target build/optimum -r scripts/requirements-optimum.txt
  "${install[@]}" --upgrade --target build/libraries -r scripts/requirements-libraries.txt
fi
ctest --preset release --parallel "$(nproc)"
.venv/bin/python -m pytest "${selection[@]}"
for suite in "${suites[@]}"; do scripts/conformance.sh "$suite"; done
# QEMU's user mode is for Linux alone.
if [[ $OSTYPE == linux* ]]; then
  for machine in "${machines[@]}"; do scripts/test_emulated.sh "$machine" --shard "$share"; done
fi
if [[ $* == --long ]]; then
  scripts/test_cooperative.sh
  scripts/test_swiftshader.sh
  # The checking interpreter finds any access outside a buffer or a task's scratch.
  for profile in x86-64-v3 x86-64-v4 armv8.2; do
    ISORUN_DEVICE=sim:$profile .venv/bin/python -m pytest tests/onnx/test_{cpu_schedules,narrow_products}.py
  done
fi
