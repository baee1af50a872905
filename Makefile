PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo setup test peers

demo: .venv/.core
	$(BIN)/sparsekt demo

setup: .venv/.dev

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile

.venv/.core: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.core

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The toolkits that benchmarks/ compares with, in an environment of their own.
peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --constraint constraints.txt torch pandas einops wandb \
		pyBKT==1.4.3 'scikit-learn<1.6' 'numpy<2.3'
	.venv-peers/bin/pip install --quiet --no-deps pykt-toolkit==0.0.38 edmine==1.0.0
