PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint perf gpu

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/roulette run quickstart

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The author's package is for measuring only, so it stays out of the environment itself.
.venv/author: | install
	$(BIN)/pip install --quiet --no-deps --target $@ optiroulette==0.1.0 pytorch-optimizer==4.1.2

perf gpu: export PYTHONPATH := $(CURDIR)/.venv/author

perf: .venv/author
	$(BIN)/python perf/epochs.py --workers 0 1
	$(BIN)/python perf/limits.py
	$(BIN)/python perf/parts.py
	$(BIN)/python perf/studies.py
	$(BIN)/python perf/augmentation.py --workers 0 1 2
	$(BIN)/python perf/step_overhead.py
	$(BIN)/python perf/report_scale.py

gpu: .venv/author
	$(BIN)/python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "torch sees no GPU")'
	$(BIN)/pytest tests/core tests/benchmarks
	$(BIN)/python perf/epochs.py --device cuda --workers 4 8
	$(BIN)/python perf/epochs.py --device cuda --workers 4 8 --compile
	$(BIN)/roulette run docs/examples/cifar100-milestones.yaml --no-ray
