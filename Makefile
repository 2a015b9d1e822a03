# Needs Python 3.11 to 3.13 with its venv module. Everything else is installed into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIN := --quiet --no-header --no-annotate --generate-hashes --python-version 3.12 --python-platform linux

.PHONY: demo test lint docs pins test-containers

demo: $(VENV)/.installed
	$(BIN)/bidsconn demo demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build --strict

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@

pins: | $(BIN)/uv
	$(BIN)/uv pip compile $(PIN) --extra dask pyproject.toml -o containers/requirements.txt
	echo hatchling | $(BIN)/uv pip compile $(PIN) - -o containers/build-requirements.txt

test-containers: $(VENV)/.installed-dev
	tests/containers/run
