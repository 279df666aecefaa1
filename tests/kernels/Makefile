# Checks of the kernels outside torch. Run from the project's root, through the main Makefile.
PYTHON ?= python3
SOURCE ?= csrc
OUT ?= build/native
CASES ?= 20000
FIRST_SEED ?= 0
ROUTE ?=
SELF := $(MAKE) --no-print-directory -f tests/kernels/Makefile

# AddressSanitizer finds null or wild pointers and overrun objects too, and checking twice compiles slowly.
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize=null,object-size,pointer-overflow \
	-fno-sanitize-recover=all --param asan-instrumentation-with-call-threshold=0
FLAGS_plain := -O2
FLAGS_sanitized := $(SANITIZE)
FLAGS_wide := $(SANITIZE) -DPOOL_VECTOR_BYTES=64 -Wno-psabi
FLAGS_arm := -O2 -static
FLAGS_cuda := $(SANITIZE) -fPIC
FLAGS_cuda-plain := -O1 -fPIC -DPOOL_COMPILE_QUICKLY
FLAGS_dev := -O2 -fPIC -fvisibility=hidden
FLAVOUR ?= plain
DIR := $(OUT)/$(FLAVOUR)
FLAGS := -std=c++17 -Wall -Wextra -Werror -I$(SOURCE) $(FLAGS_$(FLAVOUR))

# Only the instruction sets that can run are compiled. A development build takes just the last up
# to AVX2, or ISA, and AVX2 with AVX-512, which leaves it the rare types.
HAS = $(if $(shell grep -s -m1 -o -w $(1) /proc/cpuinfo),$(2))
ISAS := baseline $(call HAS,avx2,avx2) $(call HAS,avx512bw,avx512)
ISA ?= $(lastword $(filter-out avx512,$(ISAS)))
ifeq ($(FLAVOUR),dev)
ISAS := $(patsubst avx512,avx2 avx512,$(ISA))
CXX := ccache $(CXX)
DIR := $(OUT)/dev-$(ISA)
else ifneq ($(filter arm wide,$(FLAVOUR)),)
ISAS := baseline
endif
NUMBER = $(subst baseline,0,$(subst avx2,1,$(subst avx512,2,$(1))))
$(DIR)/$(SOURCE)/cpu/kernels/isa.o: FLAGS += -DPOOL_LEAST_ISA=$(call NUMBER,$(firstword $(ISAS))) \
	-DPOOL_BEST_ISA=$(call NUMBER,$(lastword $(ISAS)))

KERNELS := $(wildcard $(ISAS:%=$(SOURCE)/cpu/kernels/%/*.cpp)) $(SOURCE)/cpu/kernels/isa.cpp
PLANS := $(filter-out $(KERNELS),$(wildcard $(SOURCE)/cpu/*/*.cpp $(SOURCE)/cpu/*.cpp))
SOURCES := $(KERNELS) $(PLANS) tests/kernels/cpu_backend.cpp
ifneq ($(filter cuda%,$(FLAVOUR)),)
SOURCES := tests/kernels/emulated_gpu.cpp tests/kernels/cuda_backend.cpp
else ifeq ($(FLAVOUR),arm)
CXX := aarch64-linux-gnu-g++
endif
OBJECTS := $(SOURCES:%.cpp=$(DIR)/%.o) $(DIR)/tests/kernels/check_kernels.o
ifeq ($(FLAVOUR),wide)  # only the kernels differ from the sanitized build
OBJECTS := $(KERNELS:%.cpp=$(DIR)/%.o) \
	$(patsubst $(DIR)/%,$(OUT)/sanitized/%,$(filter-out $(KERNELS:%.cpp=$(DIR)/%.o),$(OBJECTS)))
endif

$(DIR)/check_kernels: $(OBJECTS)
	$(CXX) $(FLAGS) $^ -o $@

$(DIR)/%.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) -MMD -MP -c $< -o $@

WITH_TORCH := $(DIR)/tests/kernels/emulated_ops.o $(DIR)/$(SOURCE)/ops/cpu.o
TORCH_DIR = $(shell $(PYTHON) -c "import importlib.util as u; print(*u.find_spec('torch').submodule_search_locations)")
$(WITH_TORCH): FLAGS += -fvisibility=hidden -isystem $(TORCH_DIR)/include \
	-DTORCH_TARGET_VERSION=0x020a000000000000

-include $(OBJECTS:.o=.d) $(WITH_TORCH:.o=.d) $(DIR)/tests/kernels/check_launches.d

$(DIR)/_cpu.so: $(filter $(DIR)/$(SOURCE)/%,$(OBJECTS) $(WITH_TORCH))
	$(CXX) $(FLAGS) -shared $^ -L$(TORCH_DIR)/lib -ltorch_cpu -o $@

.PHONY: dev sanitized wide emulated cuda-host cuda-sanitized cuda-plain cuda-cases cuda-faults \
	cuda-launches cuda-reference-32 cuda-reference-64 cuda-code

# The Python tests in ARGS see a package of links, with this build's library in it.
dev: $(DIR)/check_kernels $(if $(ARGS),$(DIR)/_cpu.so)
	$< $(FIRST_SEED) $(CASES) $(ROUTE)
ifneq ($(ARGS),)
	rm -rf $(DIR)/torch_pool && cp -Rs $(abspath torch_pool) $(DIR) && rm -f $(DIR)/torch_pool/*.so
	cp $(DIR)/_cpu.so $(DIR)/torch_pool
	PYTHONSAFEPATH=1 PYTHONPATH=$(abspath $(DIR)) $(dir $(PYTHON))pytest -q $(ARGS)
endif

sanitized:
	+$(SELF) FLAVOUR=sanitized
	$(OUT)/sanitized/check_kernels $(FIRST_SEED) $(CASES) $(ROUTE)

# AVX-512's lane counts on any CPU.
wide:
	+$(SELF) FLAVOUR=sanitized
	+$(SELF) FLAVOUR=wide
	$(OUT)/wide/check_kernels $(FIRST_SEED) $(CASES) $(ROUTE)

emulated:
	+$(SELF) FLAVOUR=arm
	qemu-aarch64 $(OUT)/arm/check_kernels $(FIRST_SEED) $(CASES)
	+$(SELF) FLAVOUR=plain
	qemu-x86_64 -cpu Nehalem $(OUT)/plain/check_kernels $(FIRST_SEED) $(CASES) | grep -x '.* on baseline'

# The CUDA kernels on the host. The property tests have large tensors, and would take six times as
# long under the sanitizers. The targets below take either flavour, but the faults need "cuda".
cuda-host: cuda-sanitized cuda-plain

cuda-sanitized:
	+$(SELF) FLAVOUR=cuda cuda-cases cuda-faults cuda-reference-32 PROPERTY_TESTS=reported_faults

cuda-plain:
	+$(SELF) FLAVOUR=cuda-plain cuda-reference-64 cuda-reference-32 cuda-launches

cuda-cases: $(DIR)/check_kernels
	$< $(FIRST_SEED) $(CASES)

$(DIR)/check_launches: $(DIR)/tests/kernels/emulated_gpu.o $(DIR)/tests/kernels/check_launches.o
	$(CXX) $(FLAGS) $^ -o $@

cuda-launches: $(DIR)/check_launches
	PYTHONPATH=. $(PYTHON) tests/kernels/check_launches.py $< >$(OUT)/launches.txt; \
		status=$$?; grep -E 'FAILED|layers' $(OUT)/launches.txt; exit $$status

# The check must be able to fail; see kPlanted in emulated_gpu.h.
BARRIERS = $(shell grep -n 'block.sync();' $(SOURCE)/cuda/*/*.h | cut -d: -f1,2)
cuda-faults: $(DIR)/check_kernels
	PLANTED=bound $< 0 100 2>&1 | grep -m 1 -o 'AddressSanitizer: heap-buffer-overflow'
	test -n "$(BARRIERS)"
	for place in $(BARRIERS); do echo $$place; \
		PLANTED=$$place $< 0 500 2>&1 | grep -m 1 -oE '^seed.*|AddressSanitizer: \S*|runtime error' || exit 1; \
	done

$(DIR)/emulated_ops.so: $(DIR)/tests/kernels/emulated_gpu.o $(DIR)/tests/kernels/emulated_ops.o
	$(CXX) $(FLAGS) -shared $^ -L$(TORCH_DIR)/lib -ltorch_cpu -o $@

# The contract's property tests, with indices of that many bits.
PROPERTY_TESTS := general drop_in reported_faults real_inputs ranks statistics precision
PRELOADED = $(foreach name,asan stdc++,$(shell $(CXX) -print-file-name=lib$(name).so))
cuda-reference-32 cuda-reference-64: cuda-reference-%: $(DIR)/emulated_ops.so
	ASAN_OPTIONS=detect_leaks=0 OMP_NUM_THREADS=1 $(if $(filter 64,$*),EMULATE_64_BITS=1) \
	$(if $(filter cuda,$(FLAVOUR)),LD_PRELOAD="$(PRELOADED)") \
	$(PYTHON) -m pytest -q --overlay $< -m 'not portable and not huge' $(ARGS) \
		$(PROPERTY_TESTS:%=tests/correctness/test_%.py) tests/cuda/test_kernels.py

NVCC = nvcc -std=c++17 -O3 --extended-lambda -I$(SOURCE) -Werror all-warnings -Xptxas --warn-on-spills,--warning-as-error
cuda-code:
	@mkdir -p $(OUT)
	$(NVCC) -arch=sm_90 -cubin $(SOURCE)/cuda/launch.cu -o $(OUT)/sm_90.cubin
	$(PYTHON) tests/kernels/check_machine_code.py $(OUT)/sm_90.cubin
