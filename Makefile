SHELL := bash
.SHELLFLAGS := -o pipefail -c
BIN := .venv/bin
VERSION := $(shell cat .python-version)
IS_VERSION := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")'
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

.PHONY: install demo quick test lint perf other-python gpu gpu-tests gpu-steps gpu-epochs gpu-paper has-gpu

install: .venv/.installed

# An environment that another version of Python made is replaced, whatever its age.
STALE := $(shell $(BIN)/python $(IS_VERSION) 2>/dev/null || echo other-python)

.venv/.installed: pyproject.toml constraints.txt $(STALE)
ifdef STALE
	@for python in $(PYTHON) python$(VERSION) python3 "$$(uv python find --system $(VERSION) 2>/dev/null)"; do \
	  if "$$python" $(IS_VERSION) 2>/dev/null; then exec "$$python" -m venv --clear .venv; fi; \
	done; \
	echo "roulette-bench needs Python $(VERSION), the newest that Ray has a build for, and found none." >&2; \
	echo "Get one with 'uv python install $(VERSION)', 'pyenv install $(VERSION)' or from python.org," >&2; \
	echo "or name yours: make PYTHON=/path/to/python$(VERSION)" >&2; \
	exit 1
endif
	@echo "Installing into .venv"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	@$(INSTALL) --compile-bytecode --editable '.[dev]'
	@touch $@

# If another version left a quickstart here, its rows are set aside.
demo: install
	$(BIN)/roulette run quickstart --replace

quick: install
	$(BIN)/pytest -m quick

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The author's package is for measuring only, so it stays out of the environment itself.
.venv/author: | install
	$(INSTALL) --no-deps --target $@ optiroulette==0.1.0

perf gpu-epochs: export PYTHONPATH := $(CURDIR)/.venv/author

perf: .venv/author
	$(BIN)/python perf/epochs.py --workers 0 1
	$(BIN)/python perf/language.py
	$(BIN)/python perf/limits.py
	$(BIN)/python perf/parts.py
	$(BIN)/python perf/studies.py
	$(BIN)/python perf/augmentation.py --workers 0 1 2
	$(BIN)/python perf/step_overhead.py
	$(BIN)/python perf/report_scale.py
	$(BIN)/python perf/growth.py
	$(BIN)/python perf/verdict.py
	$(BIN)/python perf/dry_run.py

# Each part takes a few minutes, needs no Ray or MLflow, and leaves its results in results/gpu.
# A trial of the paper's task resumes, so `make gpu-paper` can be stopped and run again.
gpu: gpu-tests gpu-steps gpu-epochs gpu-paper

gpu-tests: has-gpu
	$(BIN)/pytest -m gpu --junitxml results/gpu/tests.xml

gpu-steps: has-gpu
	$(BIN)/python perf/gpu.py | tee results/gpu/steps.md

gpu-epochs: has-gpu .venv/author
	$(BIN)/python perf/epochs.py --device cuda --workers 8 | tee results/gpu/epochs.md

gpu-paper: has-gpu
	$(BIN)/roulette run docs/examples/cifar100-paper.yaml --no-ray --store results/gpu

has-gpu: install
	@$(BIN)/python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "torch sees no GPU")'
	@mkdir -p results/gpu
