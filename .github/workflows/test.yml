# The README's two commands, and then a check of the machine's best device.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: scripts/run
      - run: scripts/test
      - run: build/bin/weft check
        if: ${{ !cancelled() }}
