# Every target sets up what it needs in .venv. PYTHON picks the interpreter that makes it, and
# CUDA=1 takes PyPI's build of torch, which on Linux brings several GB of CUDA libraries.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

.PHONY: demo test test-all lint docs bench test-integrations figures cpu-torch
.PRECIOUS: .venv/has-%

demo: .venv/has-train
	$(BIN)/stb train ppo
	$(BIN)/stb train dqn

test: .venv/has-dev
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not slow"

test-all: test
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m slow

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: .venv/has-dev
	$(BIN)/python scripts/build_site.py

bench: .venv/has-dev
	$(BIN)/python benchmarks/all.py

test-integrations:
	$(PYTHON) tests/integrations/run.py

figures: .venv/has-dev
	$(BIN)/python scripts/strategy.py
	$(BIN)/python scripts/hardness.py
	$(BIN)/python scripts/tutorial_figures.py
	$(BIN)/python examples/policy_gradient.py docs/img/gradient.png
	$(BIN)/python examples/off_policy_evaluation.py docs/img/off-policy.png
	$(BIN)/stb play --env ShutTheBox-v0 --agent optimal --seed 55 --delay 0 --record docs/img/turn.gif --overwrite

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# Only Linux needs this: elsewhere PyPI's build is the CPU's already.
cpu-torch:
ifeq ($(shell uname -s)$(CUDA),Linux)
	@$(BIN)/python -m pip install --quiet --no-deps --retries 0 --timeout 5 --constraint constraints.txt \
		--index-url https://download.pytorch.org/whl/cpu torch 2>/dev/null \
		|| echo "PyTorch's CPU build cannot be reached; taking PyPI's"
endif

.venv/has-%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing stb-env[$*] into .venv"
	@$(MAKE) --no-print-directory cpu-torch
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	@echo installed > $@
