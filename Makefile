PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks

demo: .venv/.runtime
	$(BIN)/tactful demo --out out/demo

test: .venv/.development
	$(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv-peers/.peers
	.venv-peers/bin/python -m benchmarks $(ONLY)

.venv/.runtime: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.development: .venv/.runtime
	$(BIN)/pip install --quiet --editable '.[serve,schedule,postgres,cluster,stats-files]' --group dev
	touch $@

# The peers pin older libraries, so they live apart from the tests.
.venv-peers/.peers: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --upgrade pip
	.venv-peers/bin/pip install --quiet --editable '.[serve,schedule,stats-files]' --group peers
	touch $@
