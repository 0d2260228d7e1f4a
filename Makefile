# Every target first sets up .venv. Nothing is installed outside this folder but caches.
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)
PYTHON_VERSION ?= 3.12
BIN := .venv/bin

# uv trips on pyenv's shim for an inactive Python, so name the interpreter itself.
PYENV_PREFIX := $(shell pyenv prefix $(PYTHON_VERSION) 2>/dev/null)
export UV_PYTHON ?= $(if $(PYENV_PREFIX),$(PYENV_PREFIX)/bin/python,$(PYTHON_VERSION))
export UV_PYTHON_INSTALL_DIR ?= $(CURDIR)/.tools/python

.PHONY: setup demo test lint

setup: $(filter .tools/%,$(UV))
	$(UV) sync --frozen --compile-bytecode --quiet

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv

demo: setup
	$(BIN)/bayes-surv demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: setup
	$(BIN)/pytest -n 2 --dist loadfile
