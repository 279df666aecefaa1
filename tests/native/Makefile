# Builds check_kernels in one FLAVOUR, under $(OUT)/$(FLAVOUR). Run from the project's root:
#   make -f tests/native/Makefile FLAVOUR=sanitized
FLAVOUR ?= plain
SOURCE ?= csrc
OUT ?= build/native
DIR := $(OUT)/$(FLAVOUR)

WARNINGS := -Wall -Wextra -Werror
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS_plain := -O2
FLAGS_sanitized := $(SANITIZE)
FLAGS_wide := -O1 -DPOOL_BASELINE_BYTES=64 -Wno-psabi
FLAGS_arm := -O2 -static
FLAGS_cuda := $(SANITIZE)
FLAGS := -std=c++17 $(WARNINGS) -I$(SOURCE) $(FLAGS_$(FLAVOUR))

ifeq ($(FLAVOUR),arm)
CXX := aarch64-linux-gnu-g++
endif

ifeq ($(FLAVOUR),cuda)
SOURCES := tests/native/cuda_back_end.cpp
else
SOURCES := $(wildcard $(SOURCE)/cpu/kernels/*.cpp $(SOURCE)/cpu/*.cpp) tests/native/cpu_back_end.cpp
endif
OBJECTS := $(SOURCES:%.cpp=$(DIR)/%.o) $(DIR)/tests/native/check_kernels.o

$(DIR)/check_kernels: $(OBJECTS)
	$(CXX) $(FLAGS) $^ -o $@

$(DIR)/%.o: %.cpp tests/native/Makefile
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) -MMD -MP -c $< -o $@

-include $(OBJECTS:.o=.d)
