name: Use the build
description: Installs the packages, and fetches what the build job of this run made. Needs a checkout.

runs:
  using: composite
  steps:
    - run: scripts/setup.sh
      shell: bash
    - uses: actions/cache/restore@v4
      with:
        path: |
          build/release
          .cache
        key: build-${{ github.run_id }}
        fail-on-cache-miss: true
