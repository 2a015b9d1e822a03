name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make lint docs test

  image:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag bidsconn .
      - name: Run the demo as another user, read-only and offline
        run: |
          mkdir -m 777 out
          docker run --rm --read-only --network none --user 12345 -v "$PWD/out:/out" bidsconn demo /out/demo
