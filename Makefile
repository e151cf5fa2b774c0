PYTHON ?= python3
VENV ?= .venv
SERVERS ?= .servers
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
# Two files at a time, since much of a test is waiting for Ray or a server to start.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: install demo test test-only lint test-cluster test-lowest bench

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) '.[dev,server]' $(PINS)
	touch $@

demo: install
	$(BIN)/recbandit sweep demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint test-only

test-only: install
	$(PYTEST)

# The same tests, in an environment with each dependency at the lower bound in pyproject.toml.
LOWEST := sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\([0-9.]*\).*/"\1==\2"/p' pyproject.toml
test-lowest:
	$(MAKE) test-only VENV=$(VENV)-lowest PINS="$$($(LOWEST) | tr '\n' ' ')"

# Real processes and servers, all on loopback: kills, Ray jobs, S3, PostgreSQL and Kubernetes.
test-cluster: install $(SERVERS)/.installed
	PATH="$(abspath $(BIN)):$$PATH:$(abspath $(SERVERS))/bin" $(PYTEST) -m slow

$(SERVERS)/.installed:
	micromamba create --quiet --yes --prefix $(abspath $(SERVERS)) --channel conda-forge \
		etcd kubernetes-client kubernetes-server kustomize postgresql seaweedfs
	touch $@

# For some only: make bench ONLY="bandits stepping"
bench: install
	$(INSTALL) '.[bench]'
	$(BIN)/python -m benchmarks $(ONLY)
