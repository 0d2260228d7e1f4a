# Every target but `lowest` first sets up .venv. Nothing is installed outside this folder but caches.
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)
PYTHON_VERSION ?= 3.12
BIN := .venv/bin
LOWEST := .venv-lowest
COMMA := ,

# uv trips on pyenv's shim for an inactive Python, so name the interpreter itself.
PYENV_PREFIX := $(shell pyenv prefix $(PYTHON_VERSION) 2>/dev/null)
export UV_PYTHON ?= $(if $(PYENV_PREFIX),$(PYENV_PREFIX)/bin/python,>=$(PYTHON_VERSION)$(COMMA)<3.15)
export UV_PYTHON_INSTALL_DIR ?= $(CURDIR)/.tools/python
SYNC := $(UV) sync --frozen --inexact --compile-bytecode --quiet
NEEDS_UV := $(filter .tools/%,$(UV))

.PHONY: demo setup test test-long lint docs notebooks notebooks-quick bench validate lowest

demo: $(NEEDS_UV)
	$(SYNC) --no-dev
	$(BIN)/bayes-surv demo

setup: $(NEEDS_UV)
	$(SYNC)

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv

test: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

test-long: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -m long -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/mkdocs build --strict

notebooks: setup
	$(BIN)/python notebooks/run.py

notebooks-quick: setup
	$(BIN)/python notebooks/run.py --quick

# The large fits, the predictions and the checks are timed beside those of release 0.4.0.
RELEASE := .tools/release-0.4.0
$(RELEASE):
	mkdir -p $@
	git archive 22d1663 bayes_surv | tar -x -C $@

# SIZES="1000 10000 100000 1000000" adds the fits of a million subjects.
bench: setup $(RELEASE)
	$(BIN)/python -m benchmarks.run
	$(BIN)/python -m benchmarks.large --release $(RELEASE) $(if $(SIZES),--sizes $(SIZES))
	$(BIN)/python -m benchmarks.scoring --release $(RELEASE)
	$(BIN)/python -m benchmarks.checking --release $(RELEASE)
	$(BIN)/python -m benchmarks.corners --release $(RELEASE)
	$(BIN)/python -m benchmarks.crossed
	$(BIN)/python -m benchmarks.groups
	$(BIN)/python -m benchmarks.recurrent
	$(BIN)/python -m benchmarks.missing
	$(BIN)/python -m benchmarks.forecasts
	$(BIN)/python benchmarks/kaplan_meier.py
	$(BIN)/python benchmarks/reading.py

validate: setup
	$(BIN)/python -m validation.predictions
	$(BIN)/python -m validation.checks
	$(BIN)/python -m validation.headline
	$(BIN)/python -m validation.subgroups
	$(BIN)/python -m validation.missing
	$(BIN)/python -m validation.richer
	$(BIN)/python -m validation.meta_analysis
	$(BIN)/python -m validation.groups
	$(BIN)/python -m validation.recurrent
	$(BIN)/python -m validation.tails
	$(BIN)/python -m validation.digitised
	$(BIN)/python -m validation.calibration
	$(BIN)/python -m validation.visits
	$(BIN)/python -m validation.backtests
	$(BIN)/python -m validation.forecasts

# The lowest versions that pyproject.toml allows must run the demo, and save and load its fit.
lowest: $(NEEDS_UV)
	$(UV) venv --quiet --clear $(LOWEST)
	$(UV) pip install --quiet --python $(LOWEST) --resolution lowest-direct -r pyproject.toml --all-extras -e .
	$(LOWEST)/bin/bayes-surv demo --out $(LOWEST)/demo
	$(LOWEST)/bin/python -m validation.round_trip $(LOWEST)/demo/joint.nc
