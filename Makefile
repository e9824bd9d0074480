PYTHON ?= python3
BIN := .venv/bin
VERSION = $(shell cut -d '"' -f 2 checker/crownproof_check/version.py)
PYTEST := $(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile
READY := .venv/.ready

.PHONY: demo test test-long lint install wheels

demo: $(READY)
	$(BIN)/python examples/demo.py

test: $(READY)
	$(PYTEST)

test-long: $(READY)
	CROWNPROOF_LONG=20 $(PYTEST)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(READY)

# The checker and its libraries, for a machine with no network.
wheels:
	rm -rf build/wheels
	$(PYTHON) -m pip download --quiet --only-binary :all: --require-hashes --requirement checker/requirements.txt \
		--dest build/wheels $(TARGET)
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir build/wheels ./checker
	{ cat checker/requirements.txt; echo "crownproof-check==$(VERSION)" \
		"$$($(PYTHON) -m pip hash build/wheels/crownproof_check-*.whl | tail -n 1)"; } > build/wheels/requirements.txt
	$(PYTHON) -m pip hash build/wheels/requirements.txt

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable .
	touch $@
