#!/usr/bin/env bash
# Keeps a folder of benchmark history on the remote `origin`, as the only commit of a ref that clones do not fetch.
set -euo pipefail

ref=refs/benchmarks/history

usage() {
  cat >&2 <<'END'
usage: scripts/benchmark_history.sh get|put FOLDER
  get  fills the folder with what was last put, if anything was
  put  stores the folder; it fails if someone else has done so since this clone's `get`
END
  exit 2
}

get() {
  mkdir -p "$1"
  # Only a remote that answers, and has no such ref, means that the history starts here.
  local listed
  listed=$(git ls-remote origin "$ref")
  [[ -n $listed ]] || return 0
  git fetch --quiet --no-tags origin "+$ref:$ref"
  git archive "$ref" | tar -x -C "$1"
}

put() {
  local file tree commit known
  tree=$(for file in "$1"/*; do
    printf '100644 blob %s\t%s\n' "$(git hash-object -w --no-filters "$file")" "${file##*/}"
  done | git mktree)
  commit=$(git -c user.name=isorun -c user.email= commit-tree -m "Keep the benchmark history" "$tree")
  known=$(git rev-parse --quiet --verify "$ref" || true)
  git push --quiet --force-with-lease="$ref:$known" origin "$commit:$ref"
  git update-ref "$ref" "$commit"
}

[[ $# -eq 2 && ($1 == get || $1 == put) ]] || usage
"$@"
