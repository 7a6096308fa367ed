# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
TORCH_BIN := $(BIN:.venv/%=.venv-torch/%)
# The release that the tests run on. For its smaller CPU build, set PIP_EXTRA_INDEX_URL to PyTorch's CPU index.
TORCH ?= torch==2.13.0

.PHONY: demo test test-transformers lint docs reference benchmark

demo: .venv/local.installed
	$(BIN)/jevoss probe starter --backend local

test: .venv/dev.installed
	$(BIN)/python -m pytest -n auto

# torch is large, so it has an environment of its own. There `local` runs on the tokenizers that transformers needs.
test-transformers: .venv-torch/installed
	$(TORCH_BIN)/python -m pytest tests/backends/transformers tests/backends/test_local.py
	$(TORCH_BIN)/mypy --cache-dir .venv-torch/mypy

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/dev.installed
	$(BIN)/zensical build --clean --strict

reference: .venv/dev.installed
	$(BIN)/python .ci/option_reference.py

benchmark: .venv/dev.installed
	$(BIN)/python -m benchmarks.speed

.venv-torch/installed: pyproject.toml
	$(PYTHON) -m venv .venv-torch
	$(TORCH_BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[dev,transformers]"
	$(TORCH_BIN)/python -c "import torch, transformers; open('$@', 'w')"

.venv/%.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	$(BIN)/python -c "open('$@', 'w')"
