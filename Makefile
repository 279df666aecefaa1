# Each target sets up what it needs in $(VENV). `make help` lists them.
PYTHON ?= python3
VENV ?= .venv
# A version of torch; by default the newest.
TORCH ?=
OLDEST_TORCH := 2.10.0
DEVICE ?= cpu
OTHER_TORCH ?= 2.14.1
COMPILERS ?= gxx=12 gxx=13 gxx=14 gxx=15 gxx clangxx

PY := $(VENV)/bin/python
# Compiling all of torch's Python takes minutes, so Python compiles what it imports, once.
PIP := $(PY) -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
OTHER := .venv-$(OTHER_TORCH)
OLDEST := .venv-$(OLDEST_TORCH)
TOOLS := .venv-wheels
WHEEL = $$(ls -t dist/*-$(1).whl | head -1)
LINUX_WHEEL := $(call WHEEL,manylinux_2_28_x86_64)
CXX_FILES := $(shell find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu')
JOBS := $(shell getconf _NPROCESSORS_ONLN)
# Inductor gets the system's compiler: its code may not load if a newer one has built it. Idle
# threads must sleep, or they would slow the other processes down.
PYTEST := $(addprefix CXX=,$(wildcard /usr/bin/g++)) OMP_WAIT_POLICY=passive $(PY) -m pytest \
	--numprocesses auto --maxprocesses 8 --dist worksteal
KERNELS := $(MAKE) --no-print-directory -s -j$(JOBS) -f tests/kernels/Makefile PYTHON=$(PY)
ON_WINDOWS := correctness packaging/test_package.py kernels/test_operators.py \
	$(patsubst %,integration/test_%.py,modules enable enable_programs stored)
# On the oldest torch, CI leaves out the tests of what no version of torch bears on.
ON_OLDEST := tests/correctness tests/filters tests/integration tests/packaging/test_docs.py \
	$(patsubst %,--ignore=tests/correctness/test_%.py,memory precision robustness long_strides)
BUILT := $(VENV)/.built
WITH_CUDA := $(or $(TORCH_POOL_CUDA),$(if $(filter cpu,$(DEVICE)),0))
COMPILED := $(filter-out tests/% $(if $(filter 0,$(WITH_CUDA)),csrc/cuda/%),$(CXX_FILES))
# The environment variables that change what is built.
BUILD_FLAGS := TORCH_POOL_CUDA TORCH_POOL_WERROR TORCH_CUDA_ARCH_LIST CUDA_HOME CUDA_PATH \
	CC CXX CFLAGS CPPFLAGS CXXFLAGS LDFLAGS

.PHONY: demo help test dev bench bench-peers bench-ranks lint format test-huge test-install test-sanitized \
	test-emulated test-cuda-host test-cuda-code test-cuda-build test-other-torch test-vision clean \
	test-compilers test-newest-gcc wheels test-wheels test-windows test-oldest-torch test-in-place \
	test-cuda-wheel other-torch other-wheel always
.NOTPARALLEL:  # two pips must not write to one environment

demo: $(BUILT) $(VENV)/.with-examples ## Train a small CNN: stock, under enable, and converted
	$(PY) examples/train_textures.py

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-18s%s\n", $$1, $$2 }' Makefile
	@echo 'Variables: TORCH=$(or $(TORCH),(the newest)) DEVICE=$(DEVICE) VENV=$(VENV) OTHER_TORCH=$(OTHER_TORCH)'
	@echo 'ARGS passes options to pytest or the benchmark, and CASES to the kernel checks.'

test: $(BUILT) $(VENV)/.with-test ## Run the Python tests; ARGS=--exhaustive adds the slow tables
	$(PYTEST) --device $(DEVICE) $(ARGS)

test-oldest-torch: $(BUILT) ## Run most of them on the oldest torch, with the same library
	$(MAKE) --no-print-directory VENV=$(OLDEST) TORCH=$(OLDEST_TORCH) test-in-place

test-in-place: $(VENV)/.with-test
	PYTHONPATH=$(CURDIR) $(PYTEST) $(or $(ARGS),$(ON_OLDEST))

bench: $(BUILT) $(VENV)/.with-bench ## Time the layers against torch
	$(PY) -m benchmarks --device $(DEVICE) $(ARGS)

bench-peers: $(BUILT) $(VENV)/.with-peers ## Time the layers against every peer
	$(PY) -m benchmarks peers $(ARGS)

bench-ranks: $(BUILT) $(VENV)/.with-peers ## Time ranks and footprints against their peers
	$(PY) -m benchmarks ranks $(ARGS)

lint: $(VENV)/.with-lint ## Check style and types; compiles nothing
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/clang-format --dry-run --Werror $(CXX_FILES)

format: $(VENV)/.with-lint ## Fix the layout of Python and C++
	$(VENV)/bin/ruff format .
	$(VENV)/bin/clang-format -i $(CXX_FILES)

dev: $(VENV)/.with-test ## Rebuild one instruction set, and check it and the tests in ARGS; needs ccache
	$(KERNELS) dev FLAVOUR=dev CASES=$(or $(CASES),1000)

test-huge: ## Test tensors of more than 2^31 elements; needs 20 GB
test-install: $(VENV)/.with-install ## Install with pip and uv, and without a compiler
test-huge test-install: test-%: $(BUILT) $(VENV)/.with-test
	$(PY) -m pytest --device $(DEVICE) -m $*

test-sanitized: ## Check the CPU kernels under the sanitizers
	$(KERNELS) sanitized
	grep -qs avx512bw /proc/cpuinfo || $(KERNELS) wide

test-emulated: ## Check the CPU kernels on Arm and on an old x86, under qemu
	$(KERNELS) emulated CASES=$(or $(CASES),3000)

test-compilers: $(VENV)/.with-test ## Build and test with each of COMPILERS; needs micromamba
	for package in $(COMPILERS); do tests/packaging/with_compiler.sh $(PY) $$package suite || exit 1; done

test-newest-gcc: $(VENV)/.torch ## Compile csrc/ops with conda-forge's newest GCC; needs micromamba
	tests/packaging/with_compiler.sh $(PY) gxx ops

test-cuda-host: $(BUILT) $(VENV)/.with-test ## Run the CUDA kernels on the host
	$(KERNELS) cuda-host

test-cuda-code: $(VENV)/.with-cuda-tools ## Count the fast CUDA kernels' instructions; needs nvcc
	$(KERNELS) cuda-code

test-cuda-build: other-torch ## Build against a CUDA torch, and load the library
	$(OTHER)/bin/pip install --quiet pytest
	rm -rf build/cuda && mkdir -p build/cuda/source
	cp -R csrc torch_pool setup.py pyproject.toml README.md build/cuda/source
	TORCH_POOL_CUDA=1 $(OTHER)/bin/pip install --no-deps --target build/cuda/site build/cuda/source
	PYTHONPATH=build/cuda/site:tests $(OTHER)/bin/python tests/kernels/check_cuda_library.py

wheels: $(TOOLS)/.ready ## Build the sdist and the wheels in dist/, or those of PLATFORMS
	$(TOOLS)/bin/python tools/wheels.py $(PLATFORMS)

test-wheels: wheels ## Check what the wheels import, and their Arm kernels under qemu
	PYTHONPATH=tools $(TOOLS)/bin/python -m pytest --noconftest -o addopts= tests/wheels/check_wheels.py

# The oldest torch on PyPI has CUDA 12, and the newest CUDA 13.
test-cuda-wheel: $(VENV)/.torch ## Load the Linux wheel's CUDA library beside the newest and the oldest torch
	$(MAKE) --no-print-directory wheels PLATFORMS=linux
	$(MAKE) --no-print-directory VENV=$(OLDEST) TORCH=$(OLDEST_TORCH) $(OLDEST)/.torch
	rm -rf build/wheel && $(PY) -m zipfile --extract $(LINUX_WHEEL) build/wheel
	for python in $(PY) $(OLDEST)/bin/python; do \
		PYTHONPATH=build/wheel $$python tests/kernels/check_cuda_library.py || exit 1; done

test-windows: ## Test the Windows wheel under Wine; needs wine and micromamba
	$(MAKE) --no-print-directory wheels PLATFORMS=windows
	tests/wheels/under_wine.sh $(TOOLS)/bin $(or $(TORCH),2.13.0) $(call WHEEL,win_amd64) $(or $(ARGS),$(ON_WINDOWS))

# Only these programs are on the path, so there is no compiler.
test-other-torch: other-wheel ## Test the Linux wheel under OTHER_TORCH, with no compiler
	ln -sf $$(which make awk echo find getconf git uname) $(OTHER)/bin
	cd tests && PATH=$(abspath $(OTHER))/bin python -m pytest $(ARGS)

test-vision: other-wheel ## Test `enable` with torchvision, timm and thop, under OTHER_TORCH
	$(OTHER)/bin/pip install --quiet torch==$(OTHER_TORCH) "$(LINUX_WHEEL)[vision]"
	cd tests && ../$(OTHER)/bin/python -m pytest -m vision $(ARGS)

clean: ## Remove what was built, but not the environments
	rm -rf build dist *.egg-info torch_pool/*.so $(BUILT)

other-torch:
	$(MAKE) --no-print-directory VENV=$(OTHER) TORCH=$(OTHER_TORCH) $(OTHER)/.torch

other-wheel: other-torch
	$(MAKE) --no-print-directory wheels PLATFORMS=linux
	$(OTHER)/bin/pip install --quiet --force-reinstall --no-deps $(LINUX_WHEEL)
	$(OTHER)/bin/pip install --quiet "$(LINUX_WHEEL)[test]"

$(TOOLS)/.ready: tools/requirements.txt
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet --requirement $<
	touch $@

$(PY):
	$(PYTHON) -m venv $(VENV)

# Holds the TORCH that was installed.
$(VENV)/.torch: always | $(PY)
	@test -e $@ && test "$$(cat $@)" = "$(TORCH)" || { set -x; \
		$(PIP) --upgrade torch$(addprefix ==,$(TORCH)) numpy 'tomli; python_version < "3.11"' && echo "$(TORCH)" >$@; }

# Rewritten only when a flag has changed.
$(VENV)/.flags: always | $(PY)
	@env | grep $(BUILD_FLAGS:%=-e ^%=) | sort >$@.new; echo $(DEVICE) >>$@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(BUILT): $(VENV)/.torch $(VENV)/.flags setup.py csrc/build_settings.py $(COMPILED)
	@echo "Compiling the kernels, which takes about three minutes on two cores."
	TORCH_POOL_CUDA=$(WITH_CUDA) $(PIP) --editable .
	touch $@

# Installs one of pyproject.toml's extras without building the package.
define PRINT_EXTRA
import sys
toml = __import__("tomllib" if sys.version_info >= (3, 11) else "tomli")
with open("pyproject.toml", "rb") as file:
    print(*toml.load(file)["project"]["optional-dependencies"][sys.argv[1]], sep="\n")
endef
$(VENV)/.with-%: export PRINT_EXTRA := $(PRINT_EXTRA)
$(VENV)/.with-%: $(VENV)/.torch pyproject.toml
	$(PY) -c "$$PRINT_EXTRA" $* >$@.txt
	$(PIP) --requirement $@.txt
	mv $@.txt $@
