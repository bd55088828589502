name: CI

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
        include:
          - { python: "3.11", run: pinned }
          - { python: "3.12", run: pinned }
          - { python: "3.13", run: pinned }
          - { python: "3.14", run: pinned }
          - { python: "3.14", run: newest }
          - { python: "3.11", run: lowest }
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run ${{ matrix.run }}

  speak: # the README's first command
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install -c constraints.txt . && ttsaccel say "Hello from a very small model." --model nano -o hello.wav
        shell: bash
