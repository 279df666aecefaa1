# Each target sets up what it needs in $(VENV). See docs/testing.md.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= 2.13.0
DEVICE ?= cpu
OTHER_TORCH ?= 2.14.1

PY := $(VENV)/bin/python
PIP := $(PY) -m pip install --quiet
OTHER := .venv-$(OTHER_TORCH)
CXX_FILES := $(shell find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu')
JOBS := $(shell getconf _NPROCESSORS_ONLN)
NATIVE := $(MAKE) --no-print-directory -s -j$(JOBS) -f tests/native/Makefile PYTHON=$(PY)

.PHONY: demo test bench bench-peers lint format test-huge test-install test-sanitized \
	test-emulated test-cuda-host test-cuda-build test-other-torch clean

demo: $(VENV)/.with-examples
	$(PY) examples/train_textures.py

test: $(VENV)/.with-test
	$(PY) -m pytest --device $(DEVICE) $(ARGS)

bench: $(VENV)/.built
	$(PY) -m benchmarks --device $(DEVICE) $(ARGS)

bench-peers: $(VENV)/.with-peers
	$(PY) -m benchmarks peers $(ARGS)

lint: $(VENV)/.with-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/clang-format --dry-run --Werror $(CXX_FILES)

format: $(VENV)/.with-lint
	$(VENV)/bin/ruff format .
	$(VENV)/bin/clang-format -i $(CXX_FILES)

test-huge test-install: test-%: $(VENV)/.with-test
	$(PY) -m pytest --device $(DEVICE) -m $*

test-sanitized:
	$(NATIVE) sanitized
	grep -qs avx512bw /proc/cpuinfo || $(NATIVE) wide

test-emulated:
	$(NATIVE) emulated CASES=$(or $(CASES),3000)

test-cuda-host: $(VENV)/.with-test
	$(NATIVE) cuda-fault
	$(NATIVE) cuda-reference
	if command -v nvcc >/dev/null; then $(NATIVE) cuda-compile; else echo "no nvcc: not compiling"; fi

test-cuda-build: $(OTHER)/.torch
	rm -rf build/cuda && mkdir -p build/cuda/source
	cp -R csrc torch_pool setup.py pyproject.toml README.md build/cuda/source
	TORCH_POOL_CUDA=1 $(OTHER)/bin/pip install --no-deps --target build/cuda/site build/cuda/source
	PYTHONPATH=build/cuda/site $(OTHER)/bin/python tests/native/check_cuda_library.py

# One wheel, built on $(TORCH), under the tests on $(OTHER_TORCH).
test-other-torch: $(VENV)/.with-test $(OTHER)/.torch
	rm -rf build/wheel && $(PY) -m pip wheel --quiet --no-deps --wheel-dir build/wheel .
	$(OTHER)/bin/pip install --quiet --force-reinstall --no-deps build/wheel/*.whl
	$(OTHER)/bin/pip install --quiet "$$(echo build/wheel/*.whl)[test]"
	cd tests && ../$(OTHER)/bin/python -m pytest $(ARGS)

clean:
	rm -rf build dist *.egg-info torch_pool/*.so $(VENV)/.built

$(VENV)/.torch:
	$(PYTHON) -m venv $(VENV)
	$(PIP) torch==$(TORCH) numpy
	touch $@

$(OTHER)/.torch:
	$(MAKE) VENV=$(OTHER) TORCH=$(OTHER_TORCH) OTHER=unused $@

$(VENV)/.built: $(VENV)/.torch setup.py $(filter csrc/%,$(CXX_FILES))
	@echo "Compiling the kernels, which takes a minute or two on two cores."
	$(PIP) --editable .
	touch $@

# Installs one of pyproject.toml's extras without building the package again.
$(VENV)/.with-%: $(VENV)/.built pyproject.toml
	sed -n 's/^$* = \[\(.*\)\]/\1/p' pyproject.toml | tr -d , | xargs $(PIP)
	touch $@
