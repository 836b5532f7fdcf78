PYTHON ?= python3
PYTHONS ?= python3.11 python3.13
BIN := .venv/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
WORKERS := --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test lint docs read gallery install-check test-oldest

demo: .venv/installed
	$(BIN)/leopt demo

test: .venv/installed
	$(ONE_THREAD) $(BIN)/pytest $(WORKERS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# mkdocstrings formats signatures with the ruff that it finds on PATH.
docs read: export PATH := $(CURDIR)/$(BIN):$(PATH)

docs: .venv/installed
	$(BIN)/zensical build --clean --strict

read: .venv/installed
	$(BIN)/zensical serve --open

gallery: .venv/installed
	$(BIN)/python scripts/gallery.py $(DATA)

install-check:
	scripts/check_install.sh $(PYTHONS)

test-oldest: .venv/installed
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip install --python build/oldest --resolution lowest-direct --editable ".[test]"
	NUMBA_CACHE_DIR=$(CURDIR)/build/oldest/numba $(ONE_THREAD) build/oldest/bin/pytest $(WORKERS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
