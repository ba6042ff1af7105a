PYTHON ?= python3
BIN := .venv/bin
# More than two cores' worth, because the drills and probes mostly wait.
WORKERS ?= 4

.PHONY: report notebooks test test-quick test-mysql lint bench calibration remedies compiled servers translations \
  first-investigation clean-notebooks constraints

report: .venv/.run  ## Write the example's report to out/report.html
	$(BIN)/idlegap report $(or $(ARGS),--example) --out out

notebooks: .venv/.run  ## Open JupyterLab on the example
	$(BIN)/jupyter lab notebooks

test: lint servers compiled  ## Everything that CI runs
	OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1 $(BIN)/pytest -n $(WORKERS) $(ARGS)

test-quick: .venv/.test compiled  ## Those that need no server or browser, and are not slow
	OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1 $(BIN)/pytest -n auto -m "not server and not slow" $(ARGS)

test-mysql: .venv/.test  ## The database tests, on MySQL 8.0 and 9
	$(PYTHON) tests/support/install.py 8.0 9
	for version in 8.0 9; do IDLEGAP_TEST_MYSQL=$$version $(BIN)/pytest $(ARGS) || exit 1; done

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench servers compiled  ## ARGS="--scale 10" for ten times the size
	$(BIN)/python -m tests.benchmarks.run $(ARGS)

calibration: .venv/.test  ## How often the verdicts are right, on simulated services
	OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1 $(BIN)/python -m tests.benchmarks.calibration $(ARGS)

remedies: .venv/.test servers  ## Drill the real clients, before and after each fix that idlegap prints
	$(BIN)/python -m tests.remedies.run $(ARGS)

# As an installed package is. Where Python may write no bytecode, each process would compile the library anew.
compiled: | $(BIN)/python
	$(BIN)/python -m compileall -q lib

servers:
	$(PYTHON) tests/support/install.py

translations: .venv/.run  ## Add new sentences to the catalogues
	$(BIN)/pybabel -q extract --no-location --sort-output lib/idlegap -o .venv/messages.pot
	for po in lib/idlegap/core/display/locales/*.po; do \
	  $(BIN)/pybabel -q update -N -w 120 --ignore-obsolete -i .venv/messages.pot -o $$po -l $$(basename $$po .po); done

first-investigation: .venv/.run  ## Run 01-failures on the example, and keep the copy under docs/
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python docs/first_investigation.py

clean-notebooks: .venv/.run  ## Clear outputs before a commit
	$(BIN)/jupyter nbconvert --clear-output --inplace notebooks/*.ipynb

constraints: .venv/.test  ## Pin every package to its newest allowed version, for every Python and system
	$(BIN)/uv pip compile --quiet --universal --upgrade --all-extras --python-version 3.11 --no-header --no-annotate \
	  pyproject.toml -o constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.test .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[$*]'
	touch $@ .venv/.run
