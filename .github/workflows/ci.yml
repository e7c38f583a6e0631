name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    container:
      image: rust:1.100-bookworm
      # An init process reaps the orphans of processes that the tests kill. The sandbox needs namespaces, and
      # a temporary directory that is not itself on an overlay.
      options: --init --privileged --tmpfs /tmp:exec --shm-size=2g
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - run: rustup component add clippy rustfmt
      - run: .ci/run
