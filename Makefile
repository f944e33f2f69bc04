# BSD make stops at the next line, which to GNU make is only an unused rule.
.error GNU make is needed here: install it and run gmake instead
.DEFAULT_GOAL := demo

# Every target installs what it needs into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
DATA ?= tests/reference/tensorkit/tensorkit.json.gz
CHAPTERS := $(sort $(wildcard notebooks/*/*.py))
C_SOURCES := $(wildcard tenet/tiny/*.c tenet/tiny/c/*.[ch])

.PHONY: demo test test-mcu lint export validate book lab bench clean
.DELETE_ON_ERROR:

demo: $(VENV)/.has-core
	@$(BIN)/python -m book.demo

# The two workers get a core each, so BLAS must not spin on both.
test: lint
	rm -rf build/chapters
	@$(BIN)/python book/convert.py build/chapters $(CHAPTERS)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadscope \
		--nbval-lax --nbval-current-env --nbval-cell-timeout 180 \
		tests build/chapters

# Needs gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
test-mcu:
	@$(PYTHON) tests/tiny/mcu.py $(ARGS)

lint: $(VENV)/.has-test
	$(BIN)/python book/export.py --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

export: $(VENV)/.has-export
	$(BIN)/python book/export.py

validate: $(VENV)/.has-jax
	@$(BIN)/python -m book.validation "$(DATA)" $(ARGS)

book: $(VENV)/.has-book
	PATH="$(BIN):$$PATH" sphinx-build -q -W --keep-going book build/book
	@echo "Open build/book/index.html"

lab: $(VENV)/.has-lab
	mkdir -p $(VENV)/share/jupyter/lab/settings
	cp book/lab.json $(VENV)/share/jupyter/lab/settings/overrides.json
	PATH="$(BIN):$$PATH" jupyter lab notebooks $(ARGS)

# symtenet also imports as `tenet`, and needs Python 3.12 or later.
$(VENV)-symtenet: | $(VENV)/.has-bench
	$(BIN)/uv venv -q --python '>=3.12' $@ && $(BIN)/uv pip install -q -p $@ \
		symtenet scipy threadpoolctl $$($(BIN)/pip freeze | grep '^jax==') \
		|| { rm -rf $@; echo "Going on without symtenet."; }

bench: $(VENV)/.has-bench $(VENV)-symtenet
	SYMTENET=$(VENV)-symtenet env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE \
		$(BIN)/python -m tests.bench $(ARGS)

clean:
	rm -rf build

IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
NAME_A_PYTHON := name one, as in: make PYTHON=python3.12

$(VENV)/pyvenv.cfg:
	@$(PYTHON) $(IS_RECENT) || { echo "tenet needs Python 3.11 or later," \
		"which $(PYTHON) is not. Please $(NAME_A_PYTHON)" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml $(C_SOURCES) | $(VENV)/pyvenv.cfg
	@$(BIN)/python $(IS_RECENT) || { echo "$(VENV) has no Python 3.11 or" \
		"later. Run 'rm -rf $(VENV)', then $(NAME_A_PYTHON)" >&2; exit 1; }
	$(BIN)/pip install -q --no-compile -e ".$(if $(filter core,$*),,[$*])"
	@touch $@
