PYTHON ?= python3
BIN := .venv/bin
# Compile ahead, as pip does for a wheel. A sandboxed replay cannot write bytecode, so it would compile the tap each time.
COMPILE := $(BIN)/python -m compileall -q src
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test test-fast test-cpython test-planted test-cluster bench lint format generate

demo: .venv/.runtime ## Record, replay and fix an example incident on this machine
	@$(COMPILE)
	@$(BIN)/kreplay demo

test: .venv/.dev ## Run the tests, fetching the servers that they need into .tools where that is possible
	@$(COMPILE)
	@scripts/install-tools
	$(BIN)/pytest -q -n 3 --dist worksteal

test-fast: .venv/.dev ## Run only the tests that need no server and no process
	$(BIN)/pytest -q --fast --hypothesis-profile quick

test-planted: .venv/.dev ## Hold diff to its score on the 33 planted bugs, with a smaller budget and no live proofs
	@$(COMPILE)
	$(BIN)/python benchmarks/planted/run.py --cases benchmarks/planted/cases --no-prove --budget 320 --floor 31

test-cpython: .venv/.dev ## Run CPython's tests of every module that the tap patches, recorded; also the slow ones
	@$(COMPILE)
	KREPLAY_TEST_CPYTHON=all $(BIN)/pytest -q -n 3 --dist worksteal tests/differential/test_cpython.py

test-cluster: .venv/.dev ## Build the image, and try the charts on real pods. Needs root, Debian 12 and micromamba
	@scripts/test-cluster

bench: .venv/.dev ## Measure everything in docs/benchmarks.md; ONLY="thin_loop demo" for some of it
	@$(COMPILE)
	@scripts/install-tools
	@$(BIN)/python -m benchmarks $(ONLY)

generate: .venv/.dev ## Rewrite the dashboards' JSON, the docs' limits and metrics, and the plain manifests
	@scripts/install-tools
	$(BIN)/python scripts/generate

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.runtime
