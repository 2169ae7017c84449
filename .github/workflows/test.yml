name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get update && sudo apt-get install --yes bubblewrap
      - run: make lint
      - name: The clone backend, on the host as Ubuntu ships it
        run: |
          .venv/bin/shepherd-ls doctor
          .venv/bin/pytest -q tests/runtime/jail/test_behaviour.py -k clone
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # The runner has no editors, so their tests skip. With CI=true a skip would be a failure.
      - name: Both backends
        run: CI= make test-python ALL=1

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make .venv/.dev
      - run: .venv/bin/mypy --platform darwin
      - run: brew install bash
      - name: Seatbelt passes the start-up probe
        run: .venv/bin/shepherd-ls doctor
      - name: The self-test, as a user would run it
        if: ${{ !cancelled() }}
        run: .venv/bin/shepherd-ls doctor --self-test
      # With CI=true a skip is a failure, so this cannot pass by running nothing.
      - name: The behaviour suite, under Seatbelt
        if: ${{ !cancelled() }}
        run: >-
          .venv/bin/pytest -v tests/runtime/jail/test_behaviour.py tests/runtime/jail/test_seatbelt.py
          -k "not kernel_facilities and not another_architecture"
      - name: The rest
        if: ${{ !cancelled() }}
        run: CI= .venv/bin/pytest -q -n auto tests/runtime tests/cli tests/handlers
