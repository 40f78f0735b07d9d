PYTHON ?= python3
BIN := .venv/bin
# Modules are compiled when first imported. Without a cache, each of the many processes does it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test test-vm test-vm-image lint crds docs kind kind-workers test-kind clean

demo: .venv/run
	$(BIN)/wattnap demo

check: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/e2e

test: .venv/dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder --check-rights

# Real kubelets in QEMU. docs/reference/virtual-lab.md lists the packages that these need.
test-vm: .venv/dev
	$(BIN)/pytest --verbose tests/vm

test-vm-image: .venv/dev
	.ci/image .lab/image.tar
	WATTNAP_LAB_IMAGE=.lab/image.tar $(BIN)/pytest --verbose tests/vm

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m wattnap.api.codegen.crds --check crds

crds: docs
	$(BIN)/python -m wattnap.api.codegen.crds crds

docs: .venv/run
	$(BIN)/python -m wattnap.docgen docs/reference

# Needs docker, kind and helm. The tag is new each time, so that a rerun replaces the pods.
kind: TAG := dev-$(shell date +%s)
kind: KIND := --kubeconfig .lab/kind.kubeconfig
kind:
	@mkdir -p .lab
	docker build --tag wattnap:$(TAG) .
	kind get clusters | grep -qx wattnap || kind create cluster $(KIND) --config kind-config.yaml --wait 3m
	kind export kubeconfig $(KIND) --name wattnap
	kind load docker-image wattnap:$(TAG) --name wattnap
	helm upgrade --install wattnap charts/wattnap $(KIND) --namespace wattnap-system --create-namespace \
		--set image.repository=wattnap --set image.tag=$(TAG) \
		--set simulator.enabled=true --set pollInterval=2s --wait
	@echo "export KUBECONFIG=$(CURDIR)/.lab/kind.kubeconfig"

kind-workers: .venv/run
	.ci/kind

test-kind: .venv/run
	.ci/kind .ci/cycle

clean:
	rm -rf .venv dist

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Wattnap needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable .
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/run
