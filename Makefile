PYTHON ?= python3
PYTHON310 ?= python3.10
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
PROJECT := --editable '.[worker,chronos,dev]'
JETSON := /etc/nv_tegra_release
BIN := $(VENV)/bin

.PHONY: install demo test test-quick test-gpu lint test-jetpack6 test-installs bench tutorial
.PHONY: rehearse-systemd rehearse-images rehearse-aarch64 rehearse-lowest

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml $(CONSTRAINTS)
ifneq ($(wildcard $(JETSON)),)
	@echo "Installing into $(VENV), with this Jetson's own torch: about 0.4 GB to download."
	$(PYTHON) deploy/jetson/environment.py $(VENV) $(PROJECT)
else
	@echo "Installing into $(VENV): about 3 GB to download, most of it torch's CUDA libraries."
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint $(CONSTRAINTS) $(PROJECT)
endif
	touch $@

demo: install
	$(BIN)/gapfarm demo

# Three processes keep two cores busy, since the tests of a farm spend much of their time waiting.
# In the files' own order those long tests come first, and not as a tail on one core.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

# tests/quick.py skips each test that asks for a server, a worker, torch or a browser.
test-quick: install
	$(BIN)/pytest -p tests.quick --numprocesses 2 --dist loadfile -rfE

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A board's acceptance test: see docs/measurement.md. It skips without a GPU.
test-gpu: install
	$(BIN)/pytest -m gpu tests/gpu

# The suite on Python 3.10, torch 2.2 and NumPy 1.26.
test-jetpack6:
	$(MAKE) test PYTHON=$(PYTHON310) VENV=.venv-jetpack6 CONSTRAINTS=constraints-jetpack6.txt

# A wheel, a git URL and the base install, each in a new environment.
test-installs: install
	$(BIN)/pytest -m installs

# docs/farm.md says what each rehearsal covers and needs.
rehearse-systemd rehearse-images rehearse-aarch64: rehearse-%: install
	$(BIN)/pytest --capture no --exitfirst -m rehearsal tests/rehearsals/test_$*.py

rehearse-lowest: install
	$(BIN)/python -m tests.rehearsals.lowest $(PYTHON) --numprocesses 2 --dist loadfile

# Follows docs/guides, and rewrites the output and the pictures that they show.
tutorial: install
	$(BIN)/python -m tests.manual.tutorial

bench: install
	$(BIN)/python -m benchmarks.scripts
	$(BIN)/python -m benchmarks.meter
	$(BIN)/python -m benchmarks.slots
	$(BIN)/python -m benchmarks.farm
	$(BIN)/python -m benchmarks.ui
	$(BIN)/python -m benchmarks.ranking
	$(BIN)/python -m benchmarks.reading
	$(BIN)/python -m benchmarks.filling
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.deployed
