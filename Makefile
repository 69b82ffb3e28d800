# Every target sets up what it needs. PYTHON=... picks an interpreter other than free-threaded 3.14;
# ARGS=... is passed to the program that the target runs.

ifeq ($(origin PYTHON),command line)
VENV := build/venv-$(shell $(PYTHON) -c 'import sys, zlib; print("%d.%d%s-%x" % (*sys.version_info[:2], sys.abiflags, zlib.crc32(sys.base_prefix.encode())))')
else
VENV := .venv
PYTHON = $$(sh .ci/find-python 3.14t)
endif

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
PYTEST := $(BIN)/python -m pytest -q -n auto --dist worksteal
# Folders are listed too, so that deleting a file rebuilds.
SOURCES := meson.build pyproject.toml $(shell find csrc src -name __pycache__ -prune -o -print)
C_FILES := $(shell find csrc $(wildcard stress tests) -name '*.[ch]')
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo build local-wheel lint format docs bench bench-wheel bench-with-gil wheels stress release-check clean
.PHONY: test test-data test-install test-jax test-mappings test-oldest test-optree test-optree-torch test-torch test-types
.PHONY: test-free-threaded-torch
.PRECIOUS: $(VENV)/.group-%

demo: build $(VENV)/.group-demo
	$(BIN)/python -m freetree.demo $(ARGS)

build: $(VENV)/.freetree

local-wheel: $(VENV)/.group-build
	rm -rf build/wheel
	$(BIN)/python -m pip wheel --quiet --no-build-isolation --no-deps -Cbuild-dir=$(VENV)/release -w build/wheel .

# What a target such as test-jax needs, without running it.
prepare-%: build $(VENV)/.group-%
	@:

test: build $(VENV)/.group-test
	$(PYTEST) $(ARGS)

test-data test-jax test-mappings test-optree test-torch: test-%: build $(VENV)/.group-%
	$(PYTEST) tests/peers/$* $(ARGS)

# torch behaves otherwise once it finds optree, so that goes in a folder which only these tests see.
test-optree-torch: build $(VENV)/.group-torch
	$(PIP) --no-deps --upgrade --target $(VENV)/optree optree==0.20.0
	PYTHONPATH=$(CURDIR)/$(VENV)/optree $(PYTEST) tests/peers/optree_torch $(ARGS)

# torch imports triton, which would turn the GIL on. The tests run without optree and with it, and then the benchmark.
test-free-threaded-torch: export PYTHON_GIL = 0
test-free-threaded-torch:
	rm -rf build/venv-torch # the last run's benchmark put optree in it
	$(MAKE) VENV=build/venv-torch test-torch test-optree-torch
	PYTHONPATH=$(CURDIR)/build/venv-torch/optree $(MAKE) VENV=build/venv-torch test-torch
	$(MAKE) VENV=build/venv-torch bench ARGS="torch_dialect torch_fusion"

test-types: build $(VENV)/.group-types
	$(PYTEST) tests/types $(ARGS)

# Against the oldest releases of other libraries. torch's is a download of 2.5 GB.
test-oldest: test-oldest-base test-oldest-jax test-oldest-torch
test-oldest-%:
	sh .ci/test-oldest $* $(ARGS)

lint: $(VENV)/.group-build $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@# import-linter sees only .py files, and would take `from freetree import _native` for the whole package.
	rm -rf $(VENV)/floors && cp -r src $(VENV)/floors && touch $(VENV)/floors/freetree/_native.py
	PYTHONPATH=$(VENV)/floors $(BIN)/lint-imports --no-cache
	$(BIN)/python .ci/check-includes csrc
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/meson setup --reconfigure --werror -Dbuildtype=debugoptimized $(VENV)/strict >/dev/null
	$(BIN)/meson compile -C $(VENV)/strict

format: $(VENV)/.group-lint
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(C_FILES)

# The site goes to build/site. A broken link, or a public name that is not documented, fails.
docs: $(VENV)/.group-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build $(ARGS)

# With no PYTHON or ARGS: every section, the chart, and then the GIL builds. mergekit gets an environment of its own.
bench: build $(VENV)/.group-bench
ifeq ($(VENV)$(ARGS),.venv)
	python=$$(sh .ci/find-python 3.11) && $(MAKE) -s PYTHON="$$python" VENV=build/mergekit build/mergekit/.group-mergekit
	MERGEKIT=$(CURDIR)/build/mergekit/bin/mergekit-yaml $(BIN)/python -m benchmarks --chart docs/performance.svg
	python=$$(sh .ci/find-python 3.14) && $(MAKE) -s bench PYTHON="$$python" ARGS="operations optree_dialect keras_call"
	python=$$(sh .ci/find-python 3.11) && $(MAKE) -s bench PYTHON="$$python" ARGS="operations races torch_dialect torch_fusion" \
	    && $(MAKE) -s bench-with-gil PYTHON="$$python"
else
	$(BIN)/python -m benchmarks $(ARGS)
endif

# PYTHON takes turns with the free-threaded build, which `make bench` has set up.
bench-with-gil: build $(VENV)/.group-bench
	.venv/bin/python -m benchmarks.fusion_with_gil $(BIN)/python

bench-wheel: $(VENV)/.pip
	$(BIN)/python -m benchmarks.wheel

test-install: $(VENV)/.group-build
	sh .ci/check-install $(CURDIR)/$(BIN)/python

# What CI has no time for.
release-check: stress sanitize-objects test-install test-oldest test-free-threaded-torch
	for version in 3.12 3.13 3.14 3.15; do \
	    python=$$(sh .ci/find-python $$version) && $(MAKE) test PYTHON="$$python" || exit; done

wheels: $(VENV)/.group-wheels
	$(BIN)/python -m wheels $(ARGS)

stress: build $(VENV)/.group-test
	$(BIN)/python -m stress $(ARGS)

include stress/instrumented.mk

clean:
	rm -rf .venv build dist

$(VENV)/.pip:
	python=$(PYTHON) && "$$python" -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.pip
	$(PIP) --group $*
	touch $@

$(VENV)/.freetree: $(SOURCES) $(VENV)/.group-build
	$(PIP) --compile --no-build-isolation --no-deps --force-reinstall -Cbuild-dir=$(VENV)/release .
	touch $@
