# Builds a release's files, and tries them. A maintainer then publishes them; see CONTRIBUTING.md.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: scripts/wheel dist
      - run: scripts/corners dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
