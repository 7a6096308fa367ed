# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint docs benchmark

demo: .venv/local.installed
	$(BIN)/jevoss probe starter --backend local

test: .venv/dev.installed
	$(BIN)/python -m pytest -n auto

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/dev.installed
	$(BIN)/mkdocs build --strict

benchmark: .venv/dev.installed
	$(BIN)/python -m benchmarks.speed

.venv/%.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	$(BIN)/python -c "open('$@', 'w')"
