PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint bytecode test-python test-vscode vsix bench kernels fuzz clean

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

editors/vscode/node_modules/.installed: editors/vscode/package-lock.json
	cd editors/vscode && npm ci --no-audit --no-fund
	touch $@

# `$(call with,PROGRAM,COMMAND)`: without the program, say so and go on; in CI, fail.
with = if command -v $(1) >/dev/null; then $(2); \
	else echo "Skipped, since $(1) is not on PATH: $(2)"; [ "$$CI" != true ]; fi

demo: .venv/.installed
	$(BIN)/shepherd-ls demo

test: lint test-python test-vscode

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(call with,stylua,cd editors/neovim && stylua --check . ../../tests/editors/neovim)
	@$(call with,selene,cd editors/neovim && selene .)

# The tests start thousands of processes, and some machines tell Python to keep no bytecode.
bytecode: .venv/.dev
	$(BIN)/python -m compileall -q -x demo-project shepherd_ls

# The tests that take longest run only in CI, or with ALL=1.
SELECTION := $(if $(ALL)$(filter true,$(CI)),,-m 'not long')
test-python: bytecode
	$(BIN)/pytest -q -n auto --dist worksteal $(SELECTION)

test-vscode: bytecode
	@$(call with,npm,$(MAKE) vsix && cd editors/vscode && npm run check && npm test)

vsix: .venv/.installed editors/vscode/node_modules/.installed
	rm -f dist/*.whl
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	cd editors/vscode && npm run package

bench: .venv/.dev
	$(BIN)/python -m bench
	for part in toolchains agents paths placement; do $(BIN)/python -m bench.$$part || exit; done

# Slow, and not part of `test`: it downloads Debian's kernels and boots them under qemu.
kernels: .venv/.installed
	tests/kernels/run $(KERNELS)

FUZZ_SECONDS ?= 60
fuzz: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable '.[fuzz]'
	$(BIN)/python -m fuzz --seconds $(FUZZ_SECONDS)

clean:
	rm -rf .venv .tools dist editors/vscode/node_modules editors/vscode/*.vsix
