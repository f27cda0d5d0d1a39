#!/usr/bin/env bash
# Sets up, then builds the given targets, or everything, in build/release.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
[[ -f build/release/build.ninja ]] || cmake --preset release
export NINJA_STATUS="${NINJA_STATUS:-[%p, %e s] }"
cmake --build --preset release -- "$@"
