PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
UV := $(BIN)/python -c 'import sys; from mlbench.versions import uv; uv.run(*sys.argv[1:], python=None)'
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
APART := --net --pid --fork --kill-child --mount-proc

# Without cached bytecode every import of a framework takes three times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint docs bench hub llm timm oldest installs slurm ray clean

demo: .venv/demo.installed
	$(BIN)/mlbench +experiment=conv_sweep backend=tf,jax -m

test: lint
	$(PYTEST)

quick: lint
	$(PYTEST) -m "not slow"

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/test.installed
	$(BIN)/python -m docs.tables
	$(BIN)/python -m docs.commands

bench: .venv/test.installed
	$(INSTALL) pyperf
	$(BIN)/python -m bench $(ROWS)

# Downloads about 2.5 GB of real models.
hub: .venv/test.installed
	$(BIN)/python -m tests.exports.real_models

# Downloads about 1.5 GB, and converts it to 9 GB in the cache.
llm: .venv/test.installed
	$(BIN)/python -m tests.llm.real_models

# timm needs torchvision, which needs the torch that it was built for.
timm:
	$(PYTHON) -m venv .venv-timm
	.venv-timm/bin/pip install --quiet torchvision --editable '.[timm,onnxruntime,openvino]' pytest hypothesis
	.venv-timm/bin/pytest tests/exports/test_timm.py

# Downloads about 4 GB, most of it torch. ONLY is an expression for pytest's -k, such as "jax and not keras".
oldest: .venv/test.installed
	$(BIN)/pytest tests/oldest/releases.py -k "$(ONLY)"

installs:
	tests/packaging/installs.sh $(PYTHON)

# Needs root and Debian or Ubuntu.
slurm: .venv/test.installed
	command -v slurmctld || { apt-get update && apt-get install --yes --no-install-recommends slurm-wlm munge iproute2; }
	unshare $(APART) tests/clusters/slurm.sh $(BIN)

# Ray's launcher needs an older cloudpickle than joblib does, so it has an environment of its own.
ray:
	$(PYTHON) -m venv .venv-ray
	.venv-ray/bin/pip install --quiet --editable . hydra-ray-launcher
	unshare --map-root-user $(APART) tests/clusters/ray.sh .venv-ray/bin

clean:
	rm -rf .venv .venv-*

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[tf,jax]'
	touch $@

# uv takes a third of pip's time, and mlbench gives it pip's package indexes. pip installs what that needs.
.venv/test.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --no-compile filelock numpy platformdirs uv
	$(UV) pip install --constraint constraints.txt --editable '.[all,dev]'
	touch $@
