PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test test-mariadb lint install constraints

run: $(INSTALLED)  ## Run the examples in dags/, on SQLite, with this folder as the home.
	ORCH_HOME="$${ORCH_HOME:-$(CURDIR)}" exec $(BIN)/orch standalone

test: $(INSTALLED)
	$(BIN)/pytest -n auto

test-mariadb: $(INSTALLED)  ## The tests that depend on the database, once more.
	ORCH_TEST_DATABASES=mariadb $(BIN)/pytest -n auto $(addprefix tests/,actions cli engine operations web)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "orch needs Python 3.11 or later: make PYTHON=...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@

constraints:  ## Pin what .venv holds now.
	{ echo '# The versions that the tests run against. `make constraints` writes this file.'; \
	  $(BIN)/pip list --disable-pip-version-check --format freeze --exclude orch --exclude pip --exclude setuptools; \
	} > constraints.txt
