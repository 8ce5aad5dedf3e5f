PYTHON ?= python3
BIN := .venv/bin
RUNNABLE := .venv/.runnable
INSTALLED := .venv/.installed
# A file's tests stay together, because they often share one scheduler. Files with few tests may be the longest,
# so they must not be left for the end.
PYTEST := $(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder

.PHONY: run test test-slow test-mariadb test-services services lint install environments constraints providers provider-pins clients node packages package-pins

run: $(RUNNABLE)  ## Run the examples in dags/, on SQLite, with this folder as the home.
	ORCH_HOME="$${ORCH_HOME:-$(CURDIR)}" exec $(BIN)/orch standalone

test: $(INSTALLED)  ## What to run after each change: the tests in one process, and a few end to end on SQLite.
	$(PYTEST) -m 'not slow'

test-slow: $(INSTALLED)  ## All the others: PostgreSQL, brokers, a browser, real providers, faults.
	$(PYTEST) -m slow --durations 20

test-mariadb: $(INSTALLED)  ## The tests that depend on the database, once more.
	ORCH_TEST_DATABASES=mariadb $(PYTEST) $(addprefix tests/,actions cli inprocess parsing queries runtime scheduler store web)

test-services: services  ## The tests against real servers that are slow to start. `.ci/run` leaves them out.
	ORCH_TEST_NO_SKIPS=1 $(BIN)/pytest --timeout 900 tests/services

services: $(INSTALLED)  ## Those servers, from Debian, conda-forge and PyPI.
	tests/services/install
	$(BIN)/python -m tests.services.environment

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

environments: $(INSTALLED)  ## All four below. They take turns, since several install this checkout.
	$(MAKE) --jobs 1 providers packages clients node

providers: $(INSTALLED)  ## An environment with real providers and libraries. It is built again only when a pin changes.
	$(BIN)/python -m tests.compat.providers.environment

provider-pins: $(INSTALLED)  ## Make the providers' newest releases the tested ones.
	$(BIN)/python -m tests.compat.providers.environment --repin

packages: $(INSTALLED)  ## Environments with Cosmos, dbt and other packages: at today's releases, and at older ones.
	$(BIN)/python -m tests.compat.packages.environment

package-pins: $(INSTALLED)  ## Make the packages' newest releases the tested ones.
	$(BIN)/python -m tests.compat.packages.environment --repin

clients: $(INSTALLED)  ## An environment with Airflow 3's clients and schemathesis, for the tests of /api/v2.
	$(BIN)/python -m tests.web.v2.clients.environment

node: $(INSTALLED)  ## An OpenID provider and axe-core, from npm, for the tests in a browser.
	$(BIN)/python -m tests.support.node.environment

# `make run` does without the tools for development, which are most of the download.
$(INSTALLED): EXTRAS := [dev]
$(RUNNABLE) $(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "orch needs Python 3.11 or later: make PYTHON=...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.$(EXTRAS)'
	touch $(RUNNABLE) $@

constraints:  ## Pin what .venv holds now.
	{ echo '# The versions that the tests run against. `make constraints` writes this file.'; \
	  $(BIN)/pip list --disable-pip-version-check --format freeze --exclude orch --exclude pip --exclude setuptools; \
	} > constraints.txt
