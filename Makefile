PYTHON ?= python3
BIN := .venv/bin
# Development uses the CPU build of torch, which is a small part of the size of the default one.
TORCH := torch==2.13.0
TORCH_INDEX := https://download.pytorch.org/whl/cpu
COMPILED := $(wildcard src/handrail/engine/*.py src/handrail/constraints/*.py src/handrail/constraints/*/*.py)
cibuildwheel = $(shell $(PYTHON) -c 'import shlex, tomllib; \
	value = tomllib.load(open("pyproject.toml", "rb"))["tool"]["cibuildwheel"]["$(1)"]; \
	print(value if isinstance(value, str) else shlex.join(value))')

.PHONY: demo test test-uncompiled test-optional test-wheel lint build clean

demo: build
	@$(BIN)/handrail generate --schema examples/ticket.json "I was charged twice for March. Please fix it today."

test: build
	$(BIN)/pytest -q

test-uncompiled: build
	rm -rf build/uncompiled
	mkdir -p build/uncompiled
	tar -C src --exclude='*.so' -cf - handrail | tar -C build/uncompiled -xf -
	PYTHONPATH="$(CURDIR)/build/uncompiled" $(BIN)/pytest -q -m "not model and not browser and not ray"

# These need Chromium on the path.
test-optional: build
	$(BIN)/pytest -q -m "browser or ray"

# Builds the wheel and tests it as cibuildwheel does, on any Python: make test-wheel PYTHON=python3.13
test-wheel:
	rm -rf build/wheel
	$(PYTHON) -m venv build/wheel
	build/wheel/bin/pip wheel --quiet --no-deps --wheel-dir build/wheel .
	build/wheel/bin/pip install --quiet build/wheel/*.whl $(call cibuildwheel,test-requires)
	build/wheel/bin/$(call cibuildwheel,test-command)

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# An extension module hides edits to its source, so every target rebuilds what has changed.
build: .venv/built

.venv/built: .venv/ready setup.py src/handrail/limits.py $(COMPILED)
	@echo "Compiling the engine, which takes a few minutes." >&2
	@find src -name '*.so' -delete
	@$(BIN)/pip install --quiet --no-build-isolation --editable '.[transformers,guards,server,ray]' >&2
	@touch $@

.venv/ready: pyproject.toml
	@echo "Installing the dependencies into .venv." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet 'pip>=25.1' >&2
	@$(BIN)/pip install --quiet '$(TORCH)+cpu' >/dev/null 2>&1 \
		|| $(BIN)/pip install --quiet --index-url $(TORCH_INDEX) '$(TORCH)' >&2
	@$(BIN)/pip install --quiet --group dev '$(TORCH)' >&2
	@touch $@

clean:
	rm -rf build .venv/built
	find src -name '*.so' -delete
