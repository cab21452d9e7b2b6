# `make demo`, `make quick` and `make test` need only Python 3.11 or later and make.
# To use an environment that is already set up: make test VENV=path/to/venv INSTALL=no
PYTHON ?= python3
VENV ?= .venv
INSTALL ?= yes
JOBS ?= 2
FUZZ_SECONDS ?= 120

BIN := $(VENV)/bin

ifeq ($(INSTALL),yes)
PLAIN := $(VENV)/.installed
WITH_PYTEST := $(VENV)/.installed-with-pytest
WITH_TESTS := $(VENV)/.installed-with-tests
endif

.PHONY: demo quick test test-targets test-executorch tables lint fuzz bench samples clean

demo: $(PLAIN)
	$(BIN)/trace samples/unet.pb
	@echo
	@echo "The next model is broken on purpose, so its exit status is 1."
	$(BIN)/trace samples/broken_head.onnx; test $$? -eq 1

# The checks that need no framework. It takes under a minute.
quick: $(WITH_PYTEST)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/python -m pytest -n $(JOBS) @tests/quick.txt

test: lint
	$(BIN)/python -m pytest -n $(JOBS)

# Holds each target's table against its runtime. Old releases are installed under .runtimes/,
# and TensorFlow.js needs node and npm.
test-targets: $(WITH_TESTS)
	TRACE_TEST_TARGETS=1 $(BIN)/python -m pytest tests/targets

# Holds the ExecuTorch reader against the real package: its schemas, its exporter and its runtime.
test-executorch: $(WITH_TESTS)
	$(BIN)/python -c 'import executorch.version' 2>/dev/null || $(BIN)/python -m pip install --quiet -e '.[executorch]'
	$(BIN)/python -m pytest tests/formats/executorch

# Writes the targets' tables again, from every release of their runtimes.
tables: $(WITH_TESTS)
	$(BIN)/python -m tests.targets.make_onnxruntime
	$(BIN)/python -m tests.targets.make_litert
	$(BIN)/python -m tests.targets.make_delegates
	$(BIN)/python -m tests.targets.make_tfjs
	$(BIN)/python -m tests.targets.make_coreml

lint: $(WITH_TESTS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

# Fuzzes every reader and then every command, on one core. An input that fails is saved in .fuzz/.
fuzz: $(PLAIN)
	$(BIN)/python -c 'import atheris' 2>/dev/null || $(BIN)/python -m pip install --quiet atheris
	@mkdir -p .fuzz
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.fuzz.guided -max_total_time=$(FUZZ_SECONDS) \
		-timeout=10 -rss_limit_mb=1024 -max_len=100000 -artifact_prefix=.fuzz/ -print_final_stats=1
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.fuzz.seeded --seconds $(FUZZ_SECONDS)

# Its own environment: the package is installed as users install it, beside the peers' best versions.
bench:
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet '.[bench]'
	.venv-bench/bin/python -m pip install --quiet --force-reinstall --no-deps .
	.venv-bench/bin/python benchmarks/speed.py $(MODELS)
	.venv-bench/bin/python benchmarks/corners.py $(if $(KOKORO),--kokoro $(KOKORO))

samples: $(WITH_TESTS)
	$(BIN)/python samples/make.py
	$(BIN)/python samples/make_coreml.py
	$(BIN)/python samples/make_torch.py
	$(BIN)/python samples/make_tensors.py
	$(BIN)/python samples/make_mobile.py
	$(BIN)/python samples/make_troubles.py

clean:
	rm -rf .venv .venv-bench .fuzz .runtimes build dist *.egg-info .hypothesis .*_cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	@touch $@

$(VENV)/.installed-with-pytest: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[quick]'
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-with-tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[test]'
	@touch $@ $(VENV)/.installed $(VENV)/.installed-with-pytest
