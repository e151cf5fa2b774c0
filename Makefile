PYTHON ?= python3
VENV ?= .venv
SERVERS ?= .servers
BIN := $(VENV)/bin
# Two files at a time, since much of a test is waiting for Ray or a server to start.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: install demo test lint test-cluster bench

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev,server]'
	touch $@

demo: install
	$(BIN)/recbandit sweep demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST)

# Real processes and servers, all on loopback: kills, Ray jobs, S3, PostgreSQL and Kubernetes.
test-cluster: install $(SERVERS)/.installed
	PATH="$(abspath $(BIN)):$$PATH:$(abspath $(SERVERS))/bin" $(PYTEST) -m slow

$(SERVERS)/.installed:
	micromamba create --quiet --yes --prefix $(abspath $(SERVERS)) --channel conda-forge \
		etcd kubernetes-client kubernetes-server kustomize postgresql seaweedfs
	touch $@

# For some only: make bench ONLY="bandits stepping"
bench: install
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ONLY)
