# The first of these that runs. pyenv's shims may fail here, where .python-version overrides them.
PRINT_PATH := -c 'import sys; print(sys.executable)' 2>/dev/null
PYTHON ?= $(shell for name in python3.14 python3.15 python3; do \
	$$name $(PRINT_PATH) && break; (cd / && $$name $(PRINT_PATH)) && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto $(PYTEST_FLAGS)
CONSTRAINTS ?= requirements.lock
# conda-forge's NumPy and SciPy need a later libstdc++ than the one that PyPI's pyarrow may load first.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint $(CONSTRAINTS) \
	$(if $(wildcard $(VENV)/conda-meta),--reinstall-package numpy --reinstall-package scipy)

# Without cached bytecode, every process that a test starts would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run quick test bounds smoke lint docs newest oldest extended lock

run: $(VENV)/.runtime
	$(BIN)/lshp app

quick: $(VENV)/.dev
	$(PYTEST) -m "not slow"

test: $(VENV)/.dev
	$(PYTEST) --durations 10

bounds: $(VENV)/.dev
	NUMBA_DISABLE_JIT=1 $(PYTEST) -m kernels

smoke: $(VENV)/.dev
	$(PYTEST) benchmarks/test_smoke.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

newest: $(VENV)/.dev
	$(BIN)/uv venv --quiet --allow-existing --seed --python 3.15 .venv-$@
	$(MAKE) VENV=.venv-$@ quick

oldest: $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python .venv-$@
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --python .venv-$@ requirements.txt -o .venv-$@/pins.txt
	$(MAKE) VENV=.venv-$@ CONSTRAINTS=.venv-$@/pins.txt .venv-$@/.dev
	.venv-$@/bin/pytest --numprocesses auto -m "not slow or libraries"

# It records the dependencies that passed, and .ci/run calls it whenever they differ from that record.
extended: oldest
	$(PYTEST) --extended tests/test_fuzzing.py tests/dashboard/test_sequences.py \
		tests/test_cluster.py::test_a_log_in_random_parts_gives_the_same_answers_both_ways
	git hash-object requirements.txt requirements.lock environment.yml > .ci/tested-dependencies

lock: $(VENV)/.runtime
	$(BIN)/uv pip compile --quiet --universal --python-version 3.14 --group dev --no-annotate \
		--custom-compile-command "make lock" $(UPGRADE) pyproject.toml -o requirements.lock

# An environment that exists already, such as one from environment.yml, is used as it is.
$(BIN)/uv:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS) uv

$(VENV)/.runtime: $(CONSTRAINTS) pyproject.toml | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable .
	touch $@

# Tests import a small part of the libraries, and write its bytecode as they do.
$(VENV)/.dev: $(CONSTRAINTS) pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable . --group dev
	touch $@
