PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH ?= torch==2.13.0
EXTRAS := dev,measures,piper,ray,train

# Compiling only what gets imported, and only once, saves minutes.
INSTALL := $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest models lint programs conda apart

demo: $(VENV)/.base
	$(BIN)/lm_eval --tasks step_audio_edit_emotion

# Side by side, since mypy and the downloads would each leave a core idle.
test:
	$(MAKE) --jobs 4 --no-print-directory lint pytest

pytest: programs conda apart models
	$(BIN)/pytest -n 4 --dist worksteal

models: $(VENV)/.dev
	$(BIN)/python scripts/fetch_test_models.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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

$(VENV)/.dev: pyproject.toml stepeval.pth | $(BIN)/pip
	$(INSTALL) '$(TORCH)' --editable '.[$(EXTRAS)]'
	touch $@ $(VENV)/.base
