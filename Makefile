PYTHON ?= python3
BIN := .venv/bin
# Compiled bytecode takes seconds off the start of every job.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: run setup test test-slow test-slurm lint dry-run gpu-check bench

run: setup
	$(BIN)/snakemake

setup: .venv/installed$(if $(CUDA),-cuda)

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m "slow and not slurm"

# One at a time: these tests preempt the whole cluster, which .ci/run starts.
test-slurm: .venv/installed-dev
	$(PYTEST) --numprocesses 0 -m slurm

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakemake --lint

dry-run: setup
	for config in config/*.yaml; do $(BIN)/snakemake --dry-run --quiet rules --configfile "$$config" || exit; done
	$(BIN)/snakemake --dry-run --quiet rules --profile slurm

# Installs nothing, so that it runs on a node with no network: in .venv, or else in $(PYTHON).
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m hzlib.gpu_check $(ARGS)

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hzlib needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/uv
	$(INSTALL) ".[$*]"
	touch $@ .venv/installed
