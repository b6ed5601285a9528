BIN := .venv/bin
PIN := $(BIN)/uv pip compile --quiet --universal --generate-hashes --python-version 3.11 \
	--custom-compile-command "make lock"

.PHONY: run install test test-models test-browser test-mcp test-workbench test-servers test-failover chaos-hosts check eval eval-live bench lock

run: install
	@$(BIN)/pulsegate chat

install: .venv/.run
	@scripts/need redis
	@scripts/need --optional bubblewrap

test: .venv/.dev .venv/django
	@scripts/need redis bubblewrap curl git
	@scripts/need --optional chromium nginx
	@scripts/pgvector
	@# Hundreds of tests start the daemon, and PYTHONDONTWRITEBYTECODE would have each compile it.
	@$(BIN)/python -m compileall -q agent channels gateway
	$(BIN)/pytest -q -n 4 --dist worksteal

test-models: .venv/.dev
	@scripts/need redis bubblewrap espeak-ng
	@scripts/llama-server
	$(BIN)/pytest -q -m real_model

test-browser: .venv/.dev
	@scripts/need redis bubblewrap chromium
	$(BIN)/pytest -q -m real_browser

test-mcp: .venv/.dev
	@scripts/need redis bubblewrap git npm
	$(BIN)/pytest -q -m real_mcp

# ANTHROPIC_SKILLS names the `skills` folder of a clone of github.com/anthropics/skills.
test-workbench: .venv/.dev
	@scripts/need redis bubblewrap npm libreoffice pandoc poppler qpdf
	$(BIN)/pytest -q -m real_packages -rs

test-servers: .venv/.dev .venv/synapse .venv/playground
	@scripts/need redis bubblewrap postfix dovecot opendkim
	$(BIN)/pytest -q -m real_server -rs

test-failover: .venv/.dev
	@scripts/need redis bubblewrap
	$(BIN)/pytest -q -m real_replicas

# As root. With CHAOS="--replicas 0" it must fail.
chaos-hosts: .venv/.dev
	@scripts/need redis bubblewrap iproute2
	PATH="$$PATH:/usr/sbin" $(BIN)/python -m tests.chaos --hosts --messages 1000 --rate 10 --kills 5 $(CHAOS)

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

eval: .venv/.run
	$(BIN)/pulsegate eval evals

eval-live: .venv/.run
	$(BIN)/pulsegate eval --live evals

bench: .venv/.dev
	@scripts/need redis bubblewrap
	$(BIN)/python -m benchmarks

lock: $(BIN)/uv
	$(PIN) pyproject.toml --all-extras --group dev -o requirements/dev.txt
	$(PIN) pyproject.toml --constraint requirements/dev.txt --no-annotate -o requirements/run.txt
	$(PIN) --group office --no-annotate -o agent/workbench/office.txt
	echo uv | $(PIN) - --no-annotate -o requirements/uv.txt
	echo channels | $(PIN) - --no-annotate -o requirements/django.txt
	echo matrix-synapse | $(PIN) - --no-annotate -o requirements/synapse.txt

$(BIN)/uv:
	@scripts/make-venv

# For the test that our wheel leaves Django Channels alone.
.venv/django: requirements/django.txt | $(BIN)/uv
	@$(BIN)/uv pip install --quiet --python .venv --target $@ --require-hashes -r $<
	@touch $@

# A Matrix homeserver. It is only ever run, so it has an environment of its own.
.venv/synapse: requirements/synapse.txt | $(BIN)/uv
	@$(BIN)/uv venv --quiet --clear --python $(BIN)/python $@
	@$(BIN)/uv pip install --quiet --python $@ --compile-bytecode --require-hashes -r $<
	@touch $@

# Microsoft's Agents Playground, which plays Teams. It is proprietary, and only tests use it.
.venv/playground: | $(BIN)/uv
	@scripts/need npm
	@npm install --silent --ignore-scripts --prefix $@ @microsoft/m365agentsplayground@0.2.28

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/uv
	@echo "Installing Python packages into .venv" >&2
	@$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --require-hashes -r $<
	@$(BIN)/uv pip install --quiet --python .venv --no-deps --editable .
	@touch $@
