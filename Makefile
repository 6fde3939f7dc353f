PYTHON ?= python3.15
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/cosim demo

test: .venv/installed-for-tests
	tests/install-services.sh
	$(BIN)/python -m compileall -q cosim agents/cosim_agents  # the tests start hundreds of processes
	$(BIN)/pytest -n auto --dist worksteal

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-for-tests
	set -e; for name in replay live agents scale broker study; do $(BIN)/python benchmarks/$$name.py; done
	$(BIN)/python benchmarks/pooled.py time

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[neural,test]'
	touch $@ .venv/installed
