# Checks of the kernels outside torch. Run from the project's root, through the main Makefile.
PYTHON ?= python3
SOURCE ?= csrc
OUT ?= build/native
CASES ?= 20000
FIRST_SEED ?= 0
ROUTE ?=
SELF := $(MAKE) --no-print-directory -f tests/kernels/Makefile

# AddressSanitizer finds null pointers and overrun objects too, and checking twice compiles slowly.
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize=null,object-size -fno-sanitize-recover=all \
	--param asan-instrumentation-with-call-threshold=0
FLAGS_plain := -O2
FLAGS_sanitized := $(SANITIZE)
FLAGS_wide := $(SANITIZE) -DPOOL_VECTOR_BYTES=64 -Wno-psabi
FLAGS_arm := -O2 -static
FLAGS_cuda := $(SANITIZE) -fPIC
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
ifeq ($(FLAVOUR),cuda)
SOURCES := tests/kernels/cuda_backend.cpp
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

-include $(OBJECTS:.o=.d) $(WITH_TORCH:.o=.d)

$(DIR)/_cpu.so: $(filter $(DIR)/$(SOURCE)/%,$(OBJECTS) $(WITH_TORCH))
	$(CXX) $(FLAGS) -shared $^ -L$(TORCH_DIR)/lib -ltorch_cpu -o $@

.PHONY: dev sanitized wide emulated cuda-host cuda-fault cuda-reference cuda-launches cuda-code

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

cuda-launches:
	@mkdir -p $(OUT)
	$(CXX) $(filter-out -O2,$(FLAGS)) -D__SANITIZE_ADDRESS__ tests/kernels/check_launches.cpp -o $(OUT)/check_launches
	PYTHONPATH=. $(PYTHON) tests/kernels/check_launches.py $(OUT)/check_launches >$(OUT)/launches.txt; \
		status=$$?; grep -E 'FAILED|layers' $(OUT)/launches.txt; exit $$status

cuda-host: cuda-launches
	+$(SELF) FLAVOUR=cuda
	$(OUT)/cuda/check_kernels $(FIRST_SEED) $(CASES)

# The check must be able to fail. PLANTED chooses the fault: one thread too many, or the barrier in
# that file and line left out.
FAULT := $(OUT)/fault
HEADERS = $(shell cd $(SOURCE) && echo cuda/*/*.h)
BARRIERS = $(shell cd $(SOURCE) && grep -n 'block.sync();' $(HEADERS) | cut -d: -f1,2)
cuda-fault: cuda-host
	for header in $(HEADERS); do mkdir -p $$(dirname $(FAULT)/$$header); \
		sed -e "s|block.sync();|if (PLANTED != \"$$header:\" + std::to_string(__LINE__)) &|" \
			-e 's/first + thread < count/& + (PLANTED == "bound")/' $(SOURCE)/$$header > $(FAULT)/$$header; \
	done
	$(CXX) -std=c++17 -O1 -fsanitize=address -include cstdlib '-DPLANTED=std::string(getenv("PLANTED"))' \
		-I$(FAULT) -I$(SOURCE) -c tests/kernels/cuda_backend.cpp -o $(FAULT)/backend.o
	$(CXX) -fsanitize=address,undefined $(FAULT)/backend.o $(OUT)/cuda/tests/kernels/check_kernels.o -o $(FAULT)/check
	PLANTED=bound $(FAULT)/check 0 100 2>&1 | grep -m 1 -o 'AddressSanitizer: heap-buffer-overflow'
	test -n "$(BARRIERS)"
	for place in $(BARRIERS); do echo $$place; \
		PLANTED=$$place $(FAULT)/check 0 500 2>&1 | grep -m 1 -oE '^seed.*|AddressSanitizer: \S*|runtime error' || exit 1; \
	done

# The contract's property tests on the emulated GPU, with each index width.
$(OUT)/cuda/emulated_ops.so: $(OUT)/cuda/tests/kernels/emulated_ops.o
	$(CXX) $(FLAGS) -shared $^ -L$(TORCH_DIR)/lib -ltorch_cpu -o $@

UNDER_ASAN = ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$(shell $(CXX) -print-file-name=libasan.so) $(shell $(CXX) -print-file-name=libstdc++.so)"
PROPERTY_TESTS = $(PYTHON) -m pytest -q --overlay $(OUT)/cuda/emulated_ops.so -m 'not portable' \
	$(patsubst %,tests/correctness/test_%.py,general drop_in reported_faults ranks statistics precision) tests/cuda/test_kernels.py
cuda-reference:
	+$(SELF) FLAVOUR=cuda $(OUT)/cuda/emulated_ops.so
	$(UNDER_ASAN) $(PROPERTY_TESTS)
	$(UNDER_ASAN) EMULATE_64_BITS=1 $(PROPERTY_TESTS)

NVCC = nvcc -std=c++17 -O3 --extended-lambda -I$(SOURCE) -Werror all-warnings -Xptxas --warn-on-spills,--warning-as-error
cuda-code:
	@mkdir -p $(OUT)
	$(NVCC) -arch=sm_90 -cubin $(SOURCE)/cuda/launch.cu -o $(OUT)/sm_90.cubin
	$(PYTHON) tests/kernels/check_machine_code.py $(OUT)/sm_90.cubin
