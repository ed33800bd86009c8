PYTHON ?= python3
MINUTES ?= 2
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
# As an install does. Where Python may not write bytecode, each command would compile it anew.
COMPILE := $(BIN)/python -m compileall -q nbdask

.PHONY: demo test test-oldest fuzz bench

demo: .venv/.installed
	$(BIN)/nbdask demo

test: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(COMPILE)
	$(BIN)/pytest -n 2 --dist loadfile

# The same tests with every dependency at its lower bound, in an environment of their own.
test-oldest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --all-extras --no-deps \
		--resolution lowest-direct pyproject.toml > .venv/oldest/bounds.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/oldest/bin/python --editable . \
		--requirements .venv/oldest/bounds.txt --group pytest
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/oldest/kernels .venv/oldest/bin/pytest -n 2 --dist loadfile $(ARGS)

# For example: make fuzz MINUTES=5 ARGS=tests/kernels
fuzz: .venv/.installed-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/checked-kernels \
		$(BIN)/pytest -n 2 --timeout 0 --fuzz $(MINUTES) $(ARGS)

# For example: make bench ARGS="--text data/*.tsv --only text"
bench: .venv/.installed-peers .venv/knn-peer
	$(COMPILE)
	$(BIN)/python -m tests.bench $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[data]'
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable . --requirements pyproject.toml --all-extras --group $*
	touch $@

.venv/knn-peer: | $(BIN)/uv
	$(BIN)/uv venv --quiet --no-project --python 3.13 $@
	$(BIN)/uv pip install --quiet --compile-bytecode --python $@/bin/python --group knn-peer
