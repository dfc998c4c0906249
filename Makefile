# Needs only Python 3.11+ and make. uv is installed into .cache unless it is on the PATH.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.cache/uv/bin/uv)
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.synced
	$(BIN)/devicegate demo $(ARGS)

test: .venv/.synced
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/.synced
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --quiet --python $(PYTHON)
	@touch $@

.cache/uv/bin/uv:
	$(PYTHON) -m venv .cache/uv
	.cache/uv/bin/pip install --quiet --disable-pip-version-check uv
