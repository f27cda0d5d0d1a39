#!/usr/bin/env bash
# Runs a sample of cases on SwiftShader, the Vulkan driver that comes with Chromium: those whose threads leave loops at
# different times. It needs scripts/build.sh to have run.
set -euo pipefail
cd "$(dirname "$0")/.."

export VK_DRIVER_FILES=/usr/lib/chromium/vk_swiftshader_icd.json
if [[ ! -f $VK_DRIVER_FILES ]]; then
  echo "test_swiftshader: skipped, since Debian's chromium-common is not installed" >&2
  exit 0
fi

# With open sizes, SwiftShader takes minutes to compile NonMaxSuppression.
ISORUN_DEVICE=vulkan .venv/bin/python -m pytest tests/onnx/test_selection.py -k "not (NonMax and open)"
