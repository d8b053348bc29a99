# Each target sets up what it needs in .venv.
SHELL := bash
PYTHON ?= python3
BIN := .venv/bin
# Four workers on two cores, since many tests wait for a job.
PYTEST := $(BIN)/python -m pytest -n 4 --dist worksteal
EXAMPLES := some

.PHONY: demo test-quick test test-all test-newest lint bench tools

demo: .venv/.dev
	$(BIN)/python examples/demo.py

test-quick: .venv/.dev
	$(PYTEST) -n 2 tests --ignore tests/full -m quick --hypothesis-profile few

test: .venv/.dev
	$(PYTEST) tests --ignore tests/full --hypothesis-profile $(EXAMPLES)

test-all: EXAMPLES := seeded
test-all: test .venv/.all tools
	$(PYTEST) -n 2 tests/full --ignore tests/full/test_versions.py
	$(BIN)/python -m pytest tests/full/test_versions.py

# Unpinned, so that a new release that breaks us is found. It downloads several GB.
test-newest: tools
	$(PYTHON) -m venv .venv/newest
	cat requirements-*.txt | sed -e '/^-r/d' -e '/^nvidia/d' -e 's/==.*//' > .venv/newest/requirements.txt
	.venv/newest/bin/python -m pip install --quiet --upgrade -r .venv/newest/requirements.txt -e .
	.venv/newest/bin/python -m pip list 2>/dev/null | grep -iFw -f <(sed '/^#/d' .venv/newest/requirements.txt)
	.venv/newest/bin/python -m pytest -n 2 --dist worksteal tests -m "core_torch or libraries"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.all tools
	$(BIN)/python -m benchmarks $(ONLY)

tools:
	bash tests/full/install-tools.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.dev: pyproject.toml distlogcfg.pth requirements-dev.txt requirements-test.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt -e .
	touch $@

.venv/.all: requirements-all.txt .venv/.dev
	$(BIN)/python -m pip install --quiet -r requirements-all.txt
	touch $@
