PYTHON ?= python3
BIN := .venv/bin
export PATH := $(PATH):/usr/sbin:/sbin

.PHONY: bench demo demo-down test test-long test-faults test-unit test-vagrant test-vm lint sandbox-tools
.PHONY: check-upstream docs recording reference test-ansible test-exercises test-mutations

demo: sandbox-tools .venv/installed
	$(BIN)/provision up inventories/sandbox.yml

demo-down: .venv/installed
	$(BIN)/provision sandbox down inventories/sandbox.yml

test: sandbox-tools lint
ifdef PYTEST_ARGS
	$(BIN)/pytest $(PYTEST_ARGS)
else
	$(BIN)/pytest -m 'not nodes and not long' --numprocesses=2
	$(BIN)/pytest -m 'nodes and not long'
endif

test-long: sandbox-tools .venv/ansible
	$(BIN)/pytest -m 'long and not vm and not vagrant_vm and not mutations' $(PYTEST_ARGS)

test-faults: sandbox-tools .venv/installed
	$(BIN)/pytest -m faults $(PYTEST_ARGS)

test-ansible: sandbox-tools .venv/ansible
	$(BIN)/pytest -m ansible $(PYTEST_ARGS)

test-exercises: sandbox-tools .venv/installed
	$(BIN)/pytest -m exercises $(PYTEST_ARGS)

test-mutations: sandbox-tools .venv/installed
	$(BIN)/pytest -m mutations --capture=no $(PYTEST_ARGS)

test-vm: sandbox-tools .venv/installed
	$(BIN)/pytest -m vm $(PYTEST_ARGS)

test-vagrant: sandbox-tools .venv/installed
	$(BIN)/pytest -m vagrant_vm $(PYTEST_ARGS)

test-unit: lint
	$(BIN)/pytest -m 'not nodes' $(PYTEST_ARGS)

bench: sandbox-tools .venv/ansible
	$(BIN)/python benchmarks/speed.py $(BENCH_ARGS)

check-upstream: .venv/installed
	PYTHONPATH=scripts $(BIN)/python -m check_upstream $(CHECK_ARGS)

docs: .venv/installed
	$(BIN)/mkdocs build --strict

reference: .venv/installed
	$(BIN)/python scripts/reference.py

recording: sandbox-tools .venv/installed
	$(BIN)/python scripts/recording.py

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy provision benchmarks scripts
	$(BIN)/lint-imports

sandbox-tools:
	@sh scripts/install-sandbox-tools.sh $(PYTHON) $(MAKECMDGOALS)

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q provision # As pip does, but for an editable install.
	touch $@

.venv/ansible: .venv/installed
	$(BIN)/pip install --quiet --no-compile --editable '.[dev,collections]'
	touch $@
