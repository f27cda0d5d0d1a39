# Protect the main branch with the `summary` job alone. A new job joins by being listed in its `needs`.
name: CI

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  CCACHE_DIR: ${{ github.workspace }}/.cache/ccache
  CCACHE_MAXSIZE: 300M
  ISORUN_PYTHON: ${{ github.workspace }}/.venv/bin/python
  NIGHTLY_PRESETS: quick,large

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # Saved when the job ends, for the other jobs. An earlier run's only warms the compiler's cache.
      - uses: actions/cache@v4
        with:
          path: |
            build/release
            .cache
          key: build-${{ github.run_id }}
          restore-keys: build-
      # For ONNX Runtime's headers, which the plug-in needs.
      - uses: mamba-org/setup-micromamba@v2
      - run: rm -rf build && scripts/build.sh

  lint:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/use-build
      - run: scripts/lint.sh

  unit:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/use-build
      - run: build/release/bin/isorun devices --require cpu,vm,vulkan
      - run: ctest --preset release --parallel "$(nproc)"
      - run: .venv/bin/python -m pytest -m "not long"

  presubmit:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/use-build
      - run: build/release/bin/isorun devices --require cpu,vulkan
      - run: mkdir results && scripts/conformance.sh cases -d cpu,vulkan --machine hosted --json results/presubmit.json
      - if: ${{ !cancelled() }}
        uses: ./.github/actions/upload-results
        with:
          name: results-presubmit

  gpu:
    # Only what has been merged runs on our own machines.
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    needs: build
    runs-on: [self-hosted, linux, x64, nvidia]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/use-build
      - name: Preflight
        run: |
          build/release/bin/isorun devices --require cuda,vulkan --json devices.json
          # With the GPU's driver gone, lavapipe would answer in its place.
          jq -e '.devices[] | select(.id == "vulkan:0") | .software | not' devices.json
      - run: build/release/test-bin/drivers_test --gtest_brief=1
      - run: mkdir results && scripts/conformance.sh cases -d cuda,vulkan --machine nvidia --json results/gpu.json
      - if: ${{ !cancelled() }}
        uses: ./.github/actions/upload-results
        with:
          name: results-gpu

  amd:
    # Only what has been merged runs on our own machines.
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    needs: build
    runs-on: [self-hosted, linux, x64, amd]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/use-build
      - name: Preflight
        run: |
          build/release/bin/isorun devices --require hip,vulkan --json devices.json
          jq -e '.devices[] | select(.id == "vulkan:0") | .vendor == "AMD"' devices.json
      - run: build/release/test-bin/drivers_test --gtest_brief=1
      - run: mkdir results && scripts/conformance.sh cases -d hip,vulkan --machine amd --json results/amd.json
      - if: ${{ !cancelled() }}
        uses: ./.github/actions/upload-results
        with:
          name: results-amd

  apple:
    # No other job builds for macOS, so this one also takes pull requests, but never a fork's.
    if: >-
      github.event.pull_request.head.repo.full_name == github.repository ||
      (github.event_name != 'pull_request' && github.ref == 'refs/heads/main')
    runs-on: [self-hosted, macOS, ARM64]
    timeout-minutes: 120
    env:
      # Beside the checkout, which each run cleans.
      CCACHE_DIR: ${{ github.workspace }}/../ccache
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/build.sh
      - run: build/release/bin/isorun devices --require metal
      - run: ctest --preset release --parallel "$(sysctl -n hw.ncpu)"
      - run: mkdir results && scripts/conformance.sh cases -d cpu,metal --machine apple --json results/apple.json
      - name: Run the large suites
        if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: |
          scripts/conformance.sh large -d cpu,metal --machine apple --json results/apple-large.json
          scripts/conformance.sh modes -d metal --machine apple --json results/apple-modes.json
          .venv/bin/python -m pytest tests/tools/check/test_metal.py
      - if: ${{ !cancelled() }}
        uses: ./.github/actions/upload-results
        with:
          name: results-apple

  nightly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        suite: [devices, modes, large]
        shard: [1, 2, 3]
    env:
      SUITE: ${{ matrix.suite }}
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/use-build
      - run: |
          mkdir results
          scripts/conformance.sh "$SUITE" --shard "$SHARD/3" --machine hosted --json "results/$SUITE-$SHARD.json"
      - if: ${{ !cancelled() }}
        uses: ./.github/actions/upload-results
        with:
          name: results-${{ matrix.suite }}-${{ matrix.shard }}

  compare:
    # Nothing here can write or has a secret, so it is the same for forks. benchmark-comment.yml posts the result.
    if: github.event_name == 'pull_request'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
      pull-requests: read
    steps:
      # This is the merge of the pull request: its first parent is the base, and its second the head.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Read the labels and trailers
        env:
          GH_TOKEN: ${{ github.token }}
          PULL: repos/${{ github.repository }}/pulls/${{ github.event.pull_request.number }}
        # The event's own labels are those at the time of the push, even when the job is run again.
        run: |
          gh api "$PULL" --jq '.labels[].name' >requests.txt
          git log --format='%(trailers:only,unfold)' HEAD^1..HEAD^2 >>requests.txt
      - uses: ./.github/actions/use-build
      - name: Build the base
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^1
          cd "$RUNNER_TEMP/base"
          cmake --preset release -DISORUN_BUILD_TESTS=OFF
          cmake --build --preset release -- isorun isorun-rt
      - name: Time both builds in alternation
        # A benchmark that fails is for the comparison to judge: it may have failed before.
        run: |
          mkdir results
          build/release/bin/isorun bench benchmarks/suite.toml --presets-from requests.txt \
            --shard cpu=1/1 --vs none --rounds 24 \
            --commit HEAD^2 --json results/new.json --base "$RUNNER_TEMP/base/build/release/bin/isorun" \
            --base-commit HEAD^1 --base-json results/base.json || (($? == 1))
      - name: Compare
        run: |
          status=0
          build/release/bin/isorun compare results/base.json results/new.json \
            --json results/comparison.json --markdown results/comment.md || status=$?
          cat results/comment.md >>"$GITHUB_STEP_SUMMARY"
          if ((status == 1)) && grep -qix 'Benchmark-changes: accepted' requests.txt; then status=0; fi
          exit "$status"
      - if: ${{ !cancelled() }}
        uses: ./.github/actions/upload-results
        with:
          name: comparison

  bench-plan:
    # Only what has been merged runs on our own machines, or joins the history.
    if: (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') && github.ref == 'refs/heads/main'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/use-build
      - id: plan
        run: |
          matrix=$(build/release/bin/isorun bench benchmarks/suite.toml --preset "$NIGHTLY_PRESETS" \
            --matrix gpu=1,cpu=2,default=1)
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"
          # All shards must be balanced by the same durations.
          scripts/benchmark_history.sh get history
          mkdir results
          echo "$matrix" >results/matrix.json
          [[ ! -f history/latest.json ]] || cp history/latest.json results/durations.json
      - uses: ./.github/actions/upload-results
        with:
          name: bench-plan

  bench:
    needs: bench-plan
    runs-on: ${{ contains(matrix.tags, 'gpu') && fromJSON('["self-hosted", "linux", "x64", "nvidia"]') || 'ubuntu-24.04' }}
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.bench-plan.outputs.matrix) }}
    env:
      SHARD: ${{ matrix.shard }}
      PLACE: ${{ strategy.job-index }}
      # The only other engine that scripts/setup.sh installs.
      PEERS: ${{ matrix.device == 'cpu' && 'onnxruntime' || 'none' }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/use-build
      - uses: actions/download-artifact@v4
        with:
          name: bench-plan
          path: plan
      - run: |
          mkdir results
          options=(--preset "$NIGHTLY_PRESETS" --shard "$SHARD" --vs "$PEERS" --commit HEAD --json "results/$PLACE.json")
          [[ ! -f plan/durations.json ]] || options+=(--durations plan/durations.json)
          build/release/bin/isorun bench benchmarks/suite.toml "${options[@]}"
      - if: ${{ !cancelled() }}
        uses: ./.github/actions/upload-results
        with:
          name: bench-shard-${{ strategy.job-index }}

  bench-history:
    # One shard's failure must not lose the others' results.
    if: ${{ !cancelled() && needs.bench-plan.result == 'success' }}
    needs: [bench-plan, bench]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    concurrency: bench-history
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/use-build
      - uses: actions/download-artifact@v4
        with:
          pattern: bench-shard-*
          path: parts
          merge-multiple: true
      - run: |
          mkdir results
          scripts/benchmark_history.sh get history
          status=0
          build/release/bin/isorun report parts/*.json --history history/history.db --json history/latest.json \
            --markdown results/benchmarks.md --html results/dashboard.html || status=$?
          ((status <= 1)) || exit "$status"
          scripts/benchmark_history.sh put history
          cat results/benchmarks.md >>"$GITHUB_STEP_SUMMARY"
          exit "$status"
      - if: ${{ !cancelled() }}
        uses: ./.github/actions/upload-results
        with:
          name: dashboard

  summary:
    # A job that is skipped counts as passed, so this one must never be.
    if: always()
    needs: [build, lint, unit, presubmit, gpu, amd, apple, nightly, compare, bench-plan, bench, bench-history]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - name: Require every job that was due
        env:
          NEEDS: ${{ toJSON(needs) }}
          NOT_DUE: >-
            ${{ (github.event_name == 'pull_request' || github.ref != 'refs/heads/main') && 'gpu amd' || '' }}
            ${{ github.event.pull_request.head.repo.full_name != github.repository && (github.event_name == 'pull_request' || github.ref != 'refs/heads/main') && 'apple' || '' }}
            ${{ (github.event_name == 'pull_request' || github.event_name == 'push') && 'nightly' || '' }}
            ${{ github.event_name != 'pull_request' && 'compare' || '' }}
            ${{ (github.event_name == 'pull_request' || github.event_name == 'push' || github.ref != 'refs/heads/main') && 'bench-plan bench bench-history' || '' }}
        run: |
          status=0
          while read -r job result; do
            [[ $result == success || ($result == skipped && " $NOT_DUE " == *" $job "*) ]] && continue
            echo "::error::The job $job ended as: $result"
            status=1
          done < <(jq -r 'to_entries[] | "\(.key) \(.value.result)"' <<<"$NEEDS")
          exit "$status"
      - if: ${{ !cancelled() && needs.build.result == 'success' }}
        id: checkout
        uses: actions/checkout@v4
        with:
          persist-credentials: false
      - if: ${{ !cancelled() && steps.checkout.outcome == 'success' }}
        uses: ./.github/actions/use-build
      - if: ${{ !cancelled() && steps.checkout.outcome == 'success' }}
        uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: parts
          merge-multiple: true
      - name: Merge the results
        if: ${{ !cancelled() && steps.checkout.outcome == 'success' }}
        run: |
          mkdir results
          status=0
          build/release/bin/isorun report parts/*.json --json results/all.json --junit results/junit.xml \
            --markdown results/tracking.md --html results/matrix.html || status=$?
          # A step's summary may not exceed 1 MiB.
          head -c 1000000 results/tracking.md >>"$GITHUB_STEP_SUMMARY"
          exit "$status"
      - if: ${{ !cancelled() && steps.checkout.outcome == 'success' }}
        uses: ./.github/actions/upload-results
        with:
          name: report
