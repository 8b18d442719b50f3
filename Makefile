PYTHON ?= python$(shell cat .python-version)
CORES ?= all
BIN := .venv/bin
READY := .venv/ready

.PHONY: install demo test lint bench card scaling accept soak

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/snakemake --cores $(CORES) results/demo/metrics.json

test: $(READY)
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

bench: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[bench]"
	$(BIN)/python -m benchmarks

card: $(READY)
	$(BIN)/python -m benchmarks.card

scaling: $(READY)
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.growth

accept: $(READY)
	$(BIN)/python -m benchmarks.accept

soak: $(READY)
	$(BIN)/python tests/soak.py
