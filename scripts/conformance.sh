#!/usr/bin/env bash
# Runs `isorun check` on one of the project's suites, against tests/expectations.toml. It needs scripts/build.sh to
# have run. Further arguments go to `isorun check`; --update brings the expectations up to date.
set -euo pipefail
cd "$(dirname "$0")/.."

usage() {
  cat >&2 <<'END'
usage: scripts/conformance.sh SUITE [OPTION]...
  cases    ONNX's node tests; on cpu unless -d says otherwise
  devices  the same on vm, on two simulated AMD GPUs, and on vulkan with and without each profile
  modes    the node tests on cpu, with inputs made constant and with sizes made symbolic
  large    ONNX's other test sets; on cpu unless -d says otherwise
END
  exit 2
}

[[ $# -gt 0 ]] || usage
data=$(.venv/bin/python -c 'import importlib.util; print(importlib.util.find_spec("onnx").submodule_search_locations[0])')
data+=/backend/test/data
node=$(.venv/bin/python tests/support/node_tests.py)

# Cases and models that lie beside the checkout join in.
cases=("$node")
large=("$data"/{simple,light})
[[ ! -d ../shared/cases ]] || cases+=(../shared/cases)
[[ ! -d ../shared/models ]] || large+=(../shared/models)

case $1 in
  cases) arguments=("${cases[@]}") ;;
  devices) arguments=("${cases[@]}" -d "vm,sim:gfx942,sim:gfx1100,vulkan,vulkan:min,vulkan:android,vulkan:apple7") ;;
  modes) arguments=("$node" --mode "constants,symbolic") ;;
  large) arguments=("${large[@]}") ;;
  *) usage ;;
esac

export ISORUN_PYTHON=${ISORUN_PYTHON:-$PWD/.venv/bin/python}
exec "${ISORUN_BUILD_DIR:-build/release}/bin/isorun" check "${arguments[@]}" --expect tests/expectations.toml "${@:2}"
