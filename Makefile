# Every target sets up what it needs in .venv. PYTHON picks the interpreter that makes it.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

.PHONY: demo test lint bench test-integrations figures
.PRECIOUS: .venv/has-%

demo: .venv/has-train
	$(BIN)/stb train ppo
	$(BIN)/stb train dqn

test: .venv/has-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: .venv/has-dev
	$(BIN)/python benchmarks/all.py

test-integrations:
	$(PYTHON) tests/integrations/run.py

figures: .venv/has-dev
	$(BIN)/python docs/strategy.py
	$(BIN)/stb play --env ShutTheBox-v0 --agent optimal --seed 55 --delay 0 --record docs/img/turn.gif --overwrite

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing stb-env[$*] into .venv"
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	@echo installed > $@
