PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN = .venv/bin
# Installs the pinned versions. Nothing is compiled: PyOpenGL has no wheel, but is pure Python.
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt --build-constraint constraints.txt \
	--only-binary :all: --no-binary pyopengl

.PHONY: demo test lint constraints

demo: .venv/product
	$(BIN)/sketchseek demo

# SLOW=1 adds the tests that need servers, a browser or PyTorch.
test: .venv/tests $(if $(SLOW),.venv/slow-tests)
	PATH="$(CURDIR)/$(BIN):$(CURDIR)/.venv/tools/bin:$$PATH" $(BIN)/pytest -m 'not long$(if $(SLOW),, and not slow)'

lint: .venv/tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Pins the latest release of every dependency, for all platforms.
constraints: .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --upgrade uv
	$(BIN)/uv pip compile pyproject.toml --quiet --no-config --universal --upgrade --python-version $(PYTHON_VERSION) \
		--extra fbx --extra pyrender --extra step --extra train --group test --group slow-test \
		--no-header --no-annotate --output-file constraints.txt

.venv/pyvenv.cfg: .python-version
	@$(PYTHON) -c '' 2>/dev/null || { echo "$(PYTHON) was not found: install Python $(PYTHON_VERSION) from python.org or with 'uv python install $(PYTHON_VERSION)', or pass PYTHON=PATH." >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/product: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/python -m pip install --quiet 'pip>=25.3'
	$(INSTALL) --editable .
	touch $@

.venv/tests: .venv/product
	$(INSTALL) --editable '.[fbx,pyrender,step]' --group test
	touch $@

.venv/slow-tests: .venv/tests
	$(INSTALL) --group slow-test
	touch $@
