# Each target sets up what it needs in .venv. Only Python 3.11 or later and make are required.
PYTHON ?= python3
VENV ?= .venv
# `make test EXTRAS=dev,integration` also installs the agent frameworks that some tests run.
EXTRAS ?= dev
BIN := $(VENV)/bin
comma := ,
TOOLS := $(VENV)/installed-$(subst $(comma),-,$(EXTRAS))
PYTEST := -m pytest --numprocesses=auto --dist=worksteal

.PHONY: demo setup test test-stacks lint bench generated

demo: $(VENV)/installed
	$(BIN)/spinwatch demo

setup: $(TOOLS)

test: $(TOOLS)
	$(BIN)/python $(PYTEST) $(ARGS)

# These libraries' pins clash with the frameworks', so they have an environment of their own.
test-stacks: .venv-stacks/installed
	.venv-stacks/bin/python $(PYTEST) tests/integration/stacks/live.py $(ARGS)

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# `make bench ARGS=replay RUNS=folder` plays recorded runs.
bench: $(TOOLS)
	$(BIN)/python -m benchmarks $(ARGS)

generated: $(TOOLS)
	$(BIN)/python grafana/generate.py
	$(BIN)/python rules/generate.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(TOOLS): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	touch $@

.venv-stacks/installed: pyproject.toml tests/integration/stacks/requirements.txt
	$(PYTHON) -m venv .venv-stacks
	.venv-stacks/bin/pip install --quiet --disable-pip-version-check --editable . -r tests/integration/stacks/requirements.txt
	touch $@
