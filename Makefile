# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo words test oldest lint bench

demo: .venv/.klados
	$(BIN)/python examples/demo.py

words: .venv/.group-words
	$(BIN)/python examples/words.py

test: lint
	$(BIN)/pytest -q -n 2

# Each lower bound becomes a pin, but for torch, which the tests pin themselves. Old packages
# call what the new ones under them have deprecated, so those warnings are let through.
oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	grep -oE '[a-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' pyproject.toml | grep -vE '^(torch|hatchling)' \
		| sed -E 's/\[.*\]//; s/>=/==/' > .venv-oldest/pins.txt
	.venv-oldest/bin/python -m pip install -q "pip>=25.1"
	.venv-oldest/bin/python -m pip install -q -c .venv-oldest/pins.txt -e . --group test
	.venv-oldest/bin/pytest -q -n 2 -W ignore::DeprecationWarning

lint: .venv/.group-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Those variables would hold OpenBLAS to an old kernel, for klados and its peers alike.
bench: .venv/.group-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

.venv/.klados: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.group-%: .venv/.klados
	$(BIN)/python -m pip install -q --group $*
	touch $@
