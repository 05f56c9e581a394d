PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DATA ?= synthetic
OUT ?= runs/$(basename $(notdir $(patsubst %/,%,$(DATA))))

.PHONY: demo test lint benchmark

demo: $(VENV)/installed
	$(BIN)/ordcon train --data "$(DATA)" --out "$(OUT)"

test: $(VENV)/installed
	$(BIN)/pytest -n 2 --dist worksteal -q

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/installed
	$(BIN)/python -m pip install -q -e ".[benchmarks]"
	$(BIN)/python benchmarks/loss_speed.py
	$(BIN)/python benchmarks/step_speed.py

# uv, inside the environment, installs in seconds what takes pip minutes.
$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -e ".[dev]"
	touch $@
