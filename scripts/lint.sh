#!/usr/bin/env bash
# Runs every formatter and linter, changing nothing, and fails if any has a finding.
set -euo pipefail
cd "$(dirname "$0")/.."

# clang-tidy needs the generated headers, and its cache needs the build's record of what each file includes.
scripts/build.sh

failed=()
check() {
  echo "lint: $1" >&2
  "${@:2}" || failed+=("$1")
}

mapfile -t cpp_files < <(find . \( -path ./build -o -name '.?*' \) -prune -o \
  -type f \( -name '*.cpp' -o -name '*.h' -o -name '*.hpp' \) -print)

check clang-format clang-format-19 --dry-run --Werror "${cpp_files[@]}"
check "ruff format" .venv/bin/python -m ruff format --check --quiet
check "ruff check" .venv/bin/python -m ruff check --quiet
check mypy .venv/bin/python -m mypy
check clang-tidy .venv/bin/python scripts/clang_tidy.py build/release

if [[ ${#failed[@]} -gt 0 ]]; then
  printf 'lint: %s failed\n' "${failed[@]}" >&2
  exit 1
fi
