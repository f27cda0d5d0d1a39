#!/usr/bin/env bash
# Tests Vulkan's cooperative matrices with no GPU, under the validation layer. Distributions may ship a lavapipe and a
# layer that are too old for them, so micromamba puts conda-forge's in build/lavapipe. It needs scripts/build.sh to have
# run.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/build/lavapipe
if [[ ! -d $prefix ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "test_cooperative: skipped, since micromamba is not installed" >&2
    exit 0
  fi
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "mesa-lavapipe>=26" vulkan-validation-layers
fi

VK_DRIVER_FILES=$prefix/share/vulkan/icd.d/lvp_icd.$(uname -m).json
export VK_DRIVER_FILES
export VK_LAYER_PATH=$prefix/share/vulkan/explicit_layer.d
export LD_LIBRARY_PATH=$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export ISORUN_VULKAN_VALIDATE=1
if [[ $("${ISORUN_BUILD_DIR:-build/release}/bin/isorun" devices) != *cooperative-f16* ]]; then
  echo "test_cooperative: the driver in $prefix offers no cooperative matrices; remove that folder and try again" >&2
  exit 1
fi

build/release/test-bin/drivers_test --gtest_brief=1 --gtest_filter='*Cooperative*/vulkan:*OnVulkan*'
build/release/test-bin/contract_schedule_test --gtest_brief=1 --gtest_filter='*/vulkan'
# These tests require one kernel. Lavapipe has no bf16 matrices, and too little shared memory for values of 256.
ISORUN_DEVICE=vulkan .venv/bin/python -m pytest tests/onnx/test_fused_attention.py -k "vulkan and not bf16 and not x256"
