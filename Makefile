PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-slow lint bench

demo: .venv/.core
	$(BIN)/clickwise demo -o clickwise-demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile --durations=5

test-slow: .venv/.slow
	$(BIN)/pytest -q -m slow --durations=10

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.slow .cache/clax
	$(BIN)/python -m benchmarks

.venv/.core: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev: .venv/.core
	$(PIP) --editable '.[personal,server,dev]'
	touch $@

.venv/.slow: .venv/.dev
	$(PIP) --editable '.[all]'
	touch $@

# The peer that the click models are timed against. Its pins clash with ours.
.cache/clax:
	$(PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet clax-models jax==0.7.2 polars || { rm -rf $@; false; }
