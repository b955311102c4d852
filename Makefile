# A thin layer over `qtl`. For example: make features sweep report STUDY=mrpc ARGS="--qubits 1-12"
STUDY = mrpc mrpc-bert ants-bees imdb
CLUSTER = local
SIMULATOR =
SOURCES =
OUT = data
VENV = .venv
ARGS =
# Ray has no build for a later Python yet.
python_version := $(shell cat .python-version)
PYTHON = python$(python_version)

# A variable's text as one word of the shell, whatever spaces, quotes or dollars it holds.
quoted = '$(subst ','\'',$(call from_home,$(value $1)))'
from_home = $(if $(filter ~/%,$(firstword $1)),$(subst ~/,$(HOME)/,$1),$1)
unexport STUDY CLUSTER SOURCES OUT VENV
venv = $(call quoted,VENV)
sources = $(if $(value SOURCES),QTL_SOURCES=$(call quoted,SOURCES))
qtl = $(sources) $(venv)/bin/qtl
# One file's name may hold spaces; anything else is a list of studies.
studies = $(if $(shell test -f $(call quoted,STUDY) && echo file),$(call quoted,STUDY),$(STUDY))
options = --out $(call quoted,OUT) $(if $(SIMULATOR),--simulator $(call quoted,SIMULATOR))
where = --cluster $(call quoted,CLUSTER)

.PHONY: help environment demo test lint features sweep report stages status cancel bench
.NOTPARALLEL:

help:
	@echo "make demo | test | lint | features | sweep | report | status | cancel | bench"
	@echo "with STUDY= CLUSTER= SIMULATOR= SOURCES= OUT= VENV= ARGS="

# What the environment was installed from.
recipe = { pwd; cat .python-version pyproject.toml constraints.txt; }

# An environment that another Python made is made again: `venv` would keep its interpreter.
suits = -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(python_version)")'

# pip is silent for minutes while it unpacks, so dots show that it is at work.
environment:
	@$(recipe) | cmp -s - $(venv)/.installed || { \
		$(PYTHON) $(suits) || { \
			echo "qtlbench needs Python $(python_version). Install it, or name it as in: make PYTHON=/path/to/python" >&2; exit 1; }; \
		if test -f $(venv)/pyvenv.cfg && ! $(venv)/bin/python $(suits) 2>/dev/null; then afresh=--clear; else afresh=; fi; \
		printf 'Installing about 8 GB into %s, which takes a few minutes ' $(venv); \
		while kill -0 $$$$ 2>/dev/null; do printf .; sleep 2; done & \
		trap "kill $$!; echo" EXIT; \
		$(PYTHON) -m venv $$afresh $(venv) && \
		$(venv)/bin/pip install -qq --disable-pip-version-check -c constraints.txt -e '.[dev]' && \
		$(recipe) > $(venv)/.installed; }

demo: environment
	@$(qtl) run demo $(options) $(where) $(ARGS)

features sweep report: stages
	@:

# One recipe for the stages of a line, so that a study that fails in one does not hold the others back.
stages: environment
	@status=0; for stage in $(filter $(MAKECMDGOALS),features sweep report); do \
		$(qtl) $$stage $(studies) $(options) $(where) $(ARGS) || status=$$?; \
		test $$status -le 2 || break; \
	done; exit $$status

status cancel: environment
	@$(qtl) $@ $(studies) $(options) $(ARGS)

test: environment
	$(sources) $(venv)/bin/pytest -n 2 --dist worksteal $(ARGS)

# mypy and import-linter need the folders under their installed names, and do not follow links.
lint: environment
	$(venv)/bin/ruff check .
	$(venv)/bin/ruff format --check .
	@rm -rf build/lint/qtlbench && mkdir -p build/lint && cp -R qtlbench pyproject.toml build/lint
	@cp -R pipeline featurize heads sweeps analysis build/lint/qtlbench
	bin=$$(cd $(venv)/bin && pwd) && cd build/lint && "$$bin/mypy" && "$$bin/lint-imports"

bench: environment
	@cmp -s benchmarks/peers.txt $(venv)-peers/.installed || { \
		$(PYTHON) -m venv $(venv)-peers && \
		$(venv)-peers/bin/pip install -r benchmarks/peers.txt && \
		cp benchmarks/peers.txt $(venv)-peers/.installed; }
	$(sources) $(venv)/bin/python benchmarks/run.py --peers $(venv)-peers/bin/python $(ARGS)
