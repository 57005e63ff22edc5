PYTHON ?= python$(shell cat .python-version)
# Only from the command line: some systems keep the computer's name in NAME.
NAME :=

serve ui: export MLFLOW_TRACKING_URI ?= sqlite:///$(CURDIR)/mlruns/mlflow.db
export MLFLOW_DISABLE_TELEMETRY := true
export PATH := $(CURDIR)/.venv/bin:$(PATH)

INSTALLED := .venv/installed
NEWEST := from skdx.registry import list_versions; table = list_versions(); \
	print(table.sort_values("created")["name"].iloc[-1]) if len(table) else exit("Run make tune first.")

.PHONY: tune serve ui test lint bench docs

tune: $(INSTALLED)
	.venv/bin/skdx tune $(if $(STUDY),"$(STUDY)") $(if $(DATA),--data "$(DATA)") \
		$(if $(TRIALS),--trials $(TRIALS)) $(if $(WORKERS),--workers $(WORKERS)) \
		$(if $(NAME),--name "$(NAME)")

# Without NAME, the model that was registered last. Listing it also mends a store that has moved.
serve: $(INSTALLED)
	@name=$(if $(NAME),"$(NAME)",$$(python -c '$(NEWEST)')) && skdx models list "$$name" && \
		exec mlflow models serve -m "models:/$$name@champion" --env-manager local \
		-h 127.0.0.1 -p $(or $(PORT),5001)

ui: $(INSTALLED)
	@echo "Open http://127.0.0.1:$(or $(PORT),5000)/#/experiments?workflowType=machine_learning"
	@exec mlflow ui --backend-store-uri "$$MLFLOW_TRACKING_URI" -h 127.0.0.1 -p $(or $(PORT),5000)

test: $(INSTALLED)
	OMP_NUM_THREADS=1 .venv/bin/pytest -n 2 --dist loadfile

lint: $(INSTALLED)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: $(INSTALLED)
	.venv/bin/python benchmarks/speed.py

docs: $(INSTALLED)
	.venv/bin/python docs/build_api.py

$(INSTALLED): pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -c constraints.txt torch
	.venv/bin/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
