name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  # The README's set-up without make, the demo, and the tests that need nothing of Linux.
  others:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint constraints.txt --editable . hypothesis psutil pytest pytest-qt scipy
      - run: evtrack doctor
      - run: evtrack demo --out demo.csv
      - run: >-
          pytest tests/ingest/live/test_platforms.py tests/ingest/live/test_ctrl_c.py
          tests/pipeline/test_live_time.py tests/export/test_messages.py
          tests/session/test_live_session.py tests/representations tests/tracking
