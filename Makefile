PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint check-install gpu

demo: .venv/installed
	$(BIN)/python examples/quickstart.py

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs a real GPU.
gpu: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[gpu]' torch
	NUMBA_ENABLE_CUDASIM=0 $(BIN)/python -m pytest tests/gpu
	NUMBA_ENABLE_CUDASIM=0 $(BIN)/python -m pytest tests/indexes/test_contract.py -k cuda
	$(BIN)/python tools/compare_gpu.py

check-install: .venv/installed-dev
	.ci/check-install

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
