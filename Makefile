PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test faults bench

demo: .venv/demo .venv/kernels
	$(BIN)/streamfesn demo

test: .venv/test .venv/kernels
	tests/fetch-programs.sh
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --dist worksteal

# The long form of the fault tests.
faults: .venv/test .venv/kernels
	tests/fetch-programs.sh
	$(BIN)/pytest -q --long tests/faults

bench: .venv/bench .venv/kernels
	tests/fetch-programs.sh
	$(BIN)/python -m benchmarks.speed $(if $(DATA),--data $(DATA)) $(ROWS)

# numba's cache does not notice an edit to a function that a kernel in another file calls.
.venv/kernels: $(shell find streamfesn -name '*.py')
	find streamfesn -name '*.nb[ic]' -delete
	touch $@

# The package in .venv, with one extra.
.venv/%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
