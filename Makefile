PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test faults bench

demo: .venv/demo
	$(BIN)/streamfesn demo

test: .venv/test
	tests/fetch-programs.sh
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --dist worksteal

# The long form of the fault tests.
faults: .venv/test
	tests/fetch-programs.sh --long
	$(BIN)/pytest -q --long tests/faults tests/daemon

bench: .venv/bench
	tests/fetch-programs.sh
	$(BIN)/python -m benchmarks.speed $(if $(DATA),--data $(DATA)) $(ROWS)

# The package in .venv, with one extra.
.venv/%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
