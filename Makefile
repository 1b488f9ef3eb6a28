# Needs Python 3.11+, Rust and make. Each target installs what it needs into .venv.
# ARGS goes to the demo, pytest or the benchmarks: make test ARGS="-k shell"

PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$p -c 'import tomllib' 2>/dev/null && { echo $$p; break; }; done)
PREPARE = $(or $(PYTHON),$(error Python 3.11 or later is needed; name it with PYTHON=)) \
	scripts/prepare.py
BIN = .venv/bin
DIR ?= .
export DIR
# Many images set this. Without bytecode, each process compiles LangChain anew, for seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-integration test-install test-versions stress lint bench wheel clean
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-17s %s\n", $$1, $$2}'

demo: ## Guarded agents survey DIR (default: here), with no key or network
	@$(PREPARE)
	@case "$$DIR" in "~" | "~/"*) DIR="$$HOME$${DIR#?}" ;; esac; \
	$(BIN)/deerflow-core demo $(ARGS) -- "$${DIR:-.}"

test: ## The Rust and Python tests
	@$(PREPARE) test
	cargo test --quiet
	$(BIN)/python -m pytest -n auto $(ARGS)

test-integration: ## Tests against real clients, servers and PostgreSQL
	@$(PREPARE) integration
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pytest tests/integration -n auto --dist loadfile $(ARGS)

test-install: wheel ## Installs the packages into clean environments, and tests them there
	@$(PREPARE) --no-build install
	$(BIN)/python -m pytest tests/install/test_packages.py --capture=no $(ARGS)

test-versions: wheel ## The Python tests on each minor version of LangChain; ARGS="-k 1.4" for one
	@$(PREPARE) --no-build install
	$(BIN)/python -m pytest tests/install/test_versions.py --capture=no $(ARGS)

stress: ## Minutes of tests under load; STRESS_SIZE=quick for seconds
	@$(PREPARE) test
	STRESS_SIZE="$${STRESS_SIZE:-full}" $(BIN)/python -m pytest tests/stress $(ARGS)

lint: ## Formatters, linters, types, the direction of imports, and the stubs against the binary
	@$(PREPARE) lint
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	PYO3_PYTHON="$(CURDIR)/$(BIN)/python" cargo clippy --locked --all-targets --features python -- -D warnings
	$(BIN)/python -m ruff format --check
	$(BIN)/python -m ruff check
	$(BIN)/python -m mypy
	$(BIN)/python scripts/check_doc_types.py
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/check_stubs.py

bench: ## Our speed beside our peers'
	@$(PREPARE) bench
	$(BIN)/python benches/run.py $(ARGS)

wheel: ## The sdist, and a wheel built from it, in dist/
	@$(PREPARE) --no-build
	rm -f dist/deerflow_core-*
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m maturin build --release --locked --sdist --out dist

clean: ## Removes the environment and all that was built
	rm -rf .venv dist target python/deerflow_core/_native*.so
