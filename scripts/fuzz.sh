#!/usr/bin/env bash
# Fuzzes each named reader, or all, for SECONDS under ASan and UBSan. It needs libclang-rt-19-dev.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ! ${1-} =~ ^[0-9]+$ ]]; then
  echo "usage: scripts/fuzz.sh SECONDS [aten|checkpoint|gguf|litert|message|module|onnx|stablehlo|tensor_file]..." >&2
  exit 2
fi
readers=("${@:2}")
[[ $# -gt 1 ]] || readers=(aten checkpoint gguf litert message module onnx stablehlo tensor_file)

scripts/setup.sh
cmake --preset fuzz
cmake --build --preset fuzz -- "${readers[@]/#/fuzz_}"
.venv/bin/python tests/fuzz/make_seeds.py build/fuzz/corpus
for reader in "${readers[@]}"; do
  "build/fuzz/test-bin/fuzz_$reader" -max_total_time="$1" -timeout=25 -max_len=65536 \
    -artifact_prefix="build/fuzz/$reader-" "build/fuzz/corpus/$reader"
done
