PYTHON ?= python3
PYTHON310 ?= python3.10
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
BIN := $(VENV)/bin

.PHONY: install demo test lint test-jetpack6 test-installs bench tutorial

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint $(CONSTRAINTS) --editable '.[worker,dev]'
	touch $@

demo: install
	$(BIN)/gapfarm demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The suite on Python 3.10, torch 2.2 and NumPy 1.26.
test-jetpack6:
	$(MAKE) test PYTHON=$(PYTHON310) VENV=.venv-jetpack6 CONSTRAINTS=constraints-jetpack6.txt

# A wheel, a git URL and the base install, each in a new environment.
test-installs: install
	$(BIN)/pytest -m installs

# Follows docs/tutorial.md, and rewrites the output that it shows.
tutorial: install
	$(BIN)/python -m tests.manual.tutorial

bench: install
	$(BIN)/python -m benchmarks.scripts
	$(BIN)/python -m benchmarks.farm
	$(BIN)/python -m benchmarks.ranking
	$(BIN)/python -m benchmarks.reading
