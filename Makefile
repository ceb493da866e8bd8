PYTHON ?= python3
BIN := .venv/bin
# Taken as typed, so that make expands no `$` in it.
override TASK := $(value TASK)
override IN := $(if $(filter ~/%,$(firstword $(IN))),$(subst ~/,$(HOME)/,$(IN)),$(or $(IN),.))
export TASK IN

# With these, `make test` would take over ten minutes on two cores.
SLOW := tests/cli/test_real_clis.py tests/sandbox/test_login.py tests/forges/test_gitea.py \
  tests/web/test_browser.py tests/web/test_review.py tests/web/test_from_a_phone.py tests/systemd \
  tests/cli/test_own_git.py tests/cli/test_swarm_real_claude.py tests/cli/test_coordinator.py

.PHONY: run test test-slow test-postgres test-install check chaos bench

# `make TASK="fix the flaky test" IN=~/code/web` runs your claude there. Plain `make` runs the demo.
run: .venv/installed
	@if [ -n "$$TASK" ]; then \
	  cd "$$IN" && "$(CURDIR)/$(BIN)/cruxd" supervise --new "$$TASK"; \
	else $(BIN)/cruxd demo; fi

test: .venv/installed-dev
	$(BIN)/pytest -q -n 3 --dist worksteal $(SLOW:%=--ignore=%)

test-slow: .venv/installed-dev
	$(BIN)/pytest -q -n 3 --dist worksteal $(SLOW)

test-postgres: .venv/installed-dev
	$(BIN)/python -m tests.support.postgres $(BIN)/pytest -q -n 2 tests/server tests/postgres

test-install: .venv/installed-dev
	PYTHON=$(BIN)/python tests/support/from-a-wheel

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/installed-dev .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
