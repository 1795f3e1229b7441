name: check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    name: Linux, with the real agents
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # One test runs the released commit.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: "22"
      - name: Allow the user namespace that keeps the agents offline
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo apt-get update && sudo apt-get install --yes tmux
      - run: .ci/run
        env:
          SESSIONFERRY_TEST_CHROMIUM: /usr/bin/google-chrome

  quick:
    name: ${{ matrix.system }}, Python ${{ matrix.python }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-latest, python: "3.14" }
          - { system: macos-latest, python: "3.11" }
          - { system: windows-latest, python: "3.11" }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # One test runs the released commit.
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: scripts/check --quick
        shell: bash
        env:
          PYTHON: python
          PYTHONUTF8: "1"
