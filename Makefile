PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
# To install another build of PyTorch, set TORCH, such as TORCH="torch --index-url ...".
TORCH ?= torch==2.16.0
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo test lint reference benchmark reproduce

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/hf-dsre demo

test: $(INSTALLED)
	$(BIN)/pytest --quiet --numprocesses 2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reference: $(INSTALLED)
	$(BIN)/python scripts/settings_reference.py > docs/settings.md

# make benchmark DATA=folder ARGS="--word-vectors FILE --only predict"
benchmark: $(INSTALLED)
	$(BIN)/python scripts/benchmark.py $(or $(DATA),$(error Give DATA, a folder of splits)) $(ARGS)

# make reproduce TABLE=vae DATA=nyt10 ARGS="--word-vectors glove.6B.50d --kb TRIPLES --seeds 5"
TABLE ?= rhia-eop
CORPUS = $(or $(DATA),$(if $(filter vae,$(TABLE)),nyt10,nyt10-570k))
reproduce: $(INSTALLED)
	$(BIN)/hf-dsre reproduce $(TABLE) --data $(CORPUS) --output-dir runs/$(notdir $(CORPUS:/=)) $(ARGS)
