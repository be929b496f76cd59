PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH ?= torch==2.13.0
EXTRAS := dev,measures,piper,ray,train
# `make test` sets this to its own install, which has the same tools.
LINT_NEEDS := $(VENV)/.check

# Compiling only what gets imported, and only once, saves minutes.
INSTALL := $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test pytest models lint types programs conda apart

demo: $(VENV)/.base
	$(BIN)/lm_eval --tasks step_audio_edit_emotion

# About a minute, with no torch, browser or model.
check: lint
	$(BIN)/pytest --quick -n 2 --dist worksteal

# Side by side, since mypy and the downloads would each leave a core idle.
test:
	$(MAKE) --jobs 4 --no-print-directory lint types pytest LINT_NEEDS=$(VENV)/.dev

pytest: programs conda apart models $(VENV)/.compiled
	$(BIN)/pytest -n 4 --dist worksteal --junitxml .pytest_cache/times.xml

models: $(VENV)/.dev
	$(BIN)/python scripts/fetch_test_models.py

lint: $(LINT_NEEDS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

types: $(VENV)/.dev
	$(BIN)/mypy

programs: $(BIN)/pip
	sh scripts/install_chromium.sh

conda: $(BIN)/pip
	sh scripts/install_conda_tools.sh $(VENV)/tools

# pyworld compiles while the rest installs. Audiobox asks for torchaudio, which it can do without.
apart: $(BIN)/pip
	CFLAGS='-O1 -g0' $(INSTALL) --no-deps pyworld audiobox-aesthetics

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml stepeval.pth | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/.check: pyproject.toml stepeval.pth | $(BIN)/pip
	$(INSTALL) --editable '.[check]'
	touch $@ $(VENV)/.base

# While the models download. Otherwise each of pytest's workers would compile the same files.
$(VENV)/.compiled: $(VENV)/.dev
	$(BIN)/python -c 'import tests.support.preload, tests.support.audio_lm'
	touch $@

$(VENV)/.dev: pyproject.toml stepeval.pth | $(BIN)/pip
	$(INSTALL) '$(TORCH)' --editable '.[$(EXTRAS)]'
	touch $@ $(VENV)/.check $(VENV)/.base
