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

  summary:
    # A job that is skipped counts as passed, so this one must never be.
    if: always()
    needs: [build, lint, unit, presubmit, gpu, nightly]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - name: Require every job that was due
        env:
          NEEDS: ${{ toJSON(needs) }}
          NOT_DUE: >-
            ${{ (github.event_name == 'pull_request' || github.ref != 'refs/heads/main') && 'gpu' || '' }}
            ${{ (github.event_name == 'pull_request' || github.event_name == 'push') && 'nightly' || '' }}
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
