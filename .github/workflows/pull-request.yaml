# The quick checks. They run without root, so the tests that count events skip; `.ci/run` runs those.
name: pull-request

on:
  pull_request:

permissions:
  contents: read

# A new push makes the run for the earlier one useless.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  quick:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # A fixed release, so that a new lint cannot fail an unrelated change.
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
      - run: .ci/run quick
