# Builds the CUDA plug-in, and the same code again for the stand-in device, with their tests.
# CUDA_HOME names the toolkit, and CUDNN_HOME cuDNN 9 if it is elsewhere.

CUDA_HOME ?= $(or $(patsubst %/bin/nvcc,%,$(shell command -v nvcc)),/usr/local/cuda)
NVCC := $(wildcard $(CUDA_HOME)/bin/nvcc)
CUDA_MAJOR := $(if $(NVCC),$(shell $(NVCC) --version | sed -n 's/.*release \([0-9]*\)\..*/\1/p'))

cuda_prefixes := $(CUDNN_HOME) $(CUDA_HOME) $(wildcard $(CUDA_HOME)/targets/*)
cuda_multiarch := $(shell $(CC) -print-multiarch 2>/dev/null)
cuda_header = $(firstword $(wildcard $(cuda_prefixes:=/include/$(1)) /usr/include/$(1) \
                                     /usr/include/$(cuda_multiarch)/$(1)))
cuda_library = $(firstword $(wildcard $(foreach prefix,$(cuda_prefixes),$(prefix)/lib64/$(1) $(prefix)/lib/$(1)) \
                                      /usr/lib/$(cuda_multiarch)/$(1) /usr/lib64/$(1)))
cuda_headers := $(call cuda_header,cudnn_graph.h) $(call cuda_header,cuda_runtime_api.h)
cudnn_library := $(call cuda_library,libcudnn.so.9)

CUDA_PLUGIN :=
CUDA_LINT_FLAGS :=

ifeq ($(NVCC),)
cuda_absence := there is no CUDA toolkit in '$(CUDA_HOME)' (set CUDA_HOME)
else ifeq ($(filter 12 13,$(CUDA_MAJOR)),)
cuda_absence := the toolkit in $(CUDA_HOME) is CUDA $(CUDA_MAJOR), and nntui needs 12 or 13
else ifneq ($(words $(cuda_headers) $(cudnn_library)),3)
cuda_absence := cuDNN 9 was not found (set CUDNN_HOME)
endif

ifdef cuda_absence

.PHONY: cuda-absence
all: cuda-absence
cuda-absence:
	@echo "Building for the CPU alone: $(cuda_absence)."

else

override CPPFLAGS += -DNNTUI_CUDA_MAJOR=$(CUDA_MAJOR)

# cuDNN's folders come first, since the toolkit's may hold another cuDNN.
# Naming /usr/include as a system folder would hide the C++ library's own headers.
CUDA_INCLUDES := $(addprefix -isystem ,$(filter-out /usr/include/%,$(dir $(cuda_headers))))
CUDNN_LIBS := -L$(dir $(cudnn_library)) -l:libcudnn.so.9
CUDA_LIBS := $(CUDNN_LIBS) -L$(dir $(call cuda_library,libcudart.so)) -lcudart -lcublas -lcublasLt

# Otherwise another cuDNN on the loader's path would be tested in place of the one that was named.
ifdef CUDNN_HOME
export LD_LIBRARY_PATH := $(dir $(cudnn_library))$(if $(LD_LIBRARY_PATH),:$(LD_LIBRARY_PATH))
endif

include tests/standin/standin.mk

CUDA_LINT_FLAGS := $(CUDA_INCLUDES)
CUDA_KERNELS := $(wildcard kernels/cuda/*.cu)
CUDA_HOST_OBJECTS := $(call objects_of,$(wildcard src/backend/cuda/*.c))
CUDA_EXPORTS := src/backend/cuda/exports.map

# A plug-in takes what it needs of the library, but for the ops, which it finds in the program.
PLUGIN_LIBRARY := $(BUILD)/libnntui-without-ops.a
$(PLUGIN_LIBRARY): $(filter-out $(BUILD)/objects/src/ops/%,$(LIBRARY_OBJECTS))
	@rm -f $@
	@$(AR) qcs $@ $^

$(CUDA_HOST_OBJECTS): override CPPFLAGS += $(CUDA_INCLUDES)

# ---- The plug-in ----

# Code for sm_X0 runs on every sm_Xn, and the PTX on whatever comes later. The kernels use nothing
# newer than Ampere's bf16, so one PTX serves from there on, which halves the time to compile.
cuda_known := $(shell $(NVCC) --list-gpu-arch | sed 's/compute_//' | sort -n | awk '$$1 >= 75')
CUDA_ARCHITECTURES ?= $(sort 75 $(filter %0,$(cuda_known)) $(lastword $(cuda_known)))
NVCC_FLAGS := -std=c++17 -O3 -Isrc -Ikernels -Xcompiler -fPIC,-Wall,-Wextra \
              $(if $(WERROR),-Werror all-warnings)
cuda_target = -gencode arch=compute_$(if $(filter 75,$(1)),75,80),code=$(2)_$(1)
cuda_targets := $(foreach number,$(CUDA_ARCHITECTURES),$(call cuda_target,$(number),sm)) \
                $(call cuda_target,80,compute)
CUDA_KERNEL_OBJECTS := $(CUDA_KERNELS:%.cu=$(BUILD)/objects/%.o)

# What ptxas says of each kernel is kept for the test that none spills; the rest is shown.
$(CUDA_KERNEL_OBJECTS): $(BUILD)/objects/%.o: %.cu
	@mkdir -p $(@D)
	@echo "NVCC  $<"
	@$(NVCC) $(NVCC_FLAGS) $(cuda_targets) -Xfatbin -compress-all -Xptxas -v -MMD -MP -c $< -o $@ \
	    2>$(@:.o=.ptxas); status=$$?; \
	    grep -vE '^ptxas info|bytes stack frame' $(@:.o=.ptxas) >&2; exit $$status

# Sanitizers have nothing to say about code that cannot run without a GPU.
ifeq ($(SANITIZE),)
CUDA_PLUGIN := $(BUILD)/libnntui-cuda.so
PRODUCTS += $(CUDA_PLUGIN)
TEST_PREREQUISITES += $(CUDA_PLUGIN)

$(CUDA_PLUGIN): $(CUDA_HOST_OBJECTS) $(CUDA_KERNEL_OBJECTS) $(PLUGIN_LIBRARY) $(CUDA_EXPORTS)
	@echo "  LD  $@"
	@$(CXX) -shared $(LDFLAGS) $(filter %.o %.a,$^) -Wl,--version-script=$(CUDA_EXPORTS) \
	    -Wl,--as-needed $(CUDA_LIBS) -ljansson -lutf8proc -fopenmp -ldl -lm -o $@
endif

# ---- The same on the stand-in device ----

STANDIN_PLUGIN := $(STANDIN_BUILD)/libnntui-cuda.so
STANDIN_KERNEL_OBJECTS := $(CUDA_KERNELS:%.cu=$(BUILD)/objects/%-standin.o)

$(STANDIN_KERNEL_OBJECTS): $(BUILD)/objects/%-standin.o: %.cu
	@mkdir -p $(@D)
	@echo " CXX  $< (stand-in)"
	@$(CXX) $(STANDIN_CU_FLAGS) $(CUDA_INCLUDES) -Isrc -Ikernels $(standin_common) $(SANITIZE) -c $< -o $@

$(STANDIN_PLUGIN): $(CUDA_HOST_OBJECTS) $(STANDIN_KERNEL_OBJECTS) $(STANDIN_OBJECTS) $(PLUGIN_LIBRARY) \
                   tests/cuda/exports.map $(STANDIN_SOURCE)/shared.ld | $(STANDIN_DRIVER)
	@echo "  LD  $@"
	@$(CC) -shared $(SANITIZE) $(LDFLAGS) $(filter %.o %.a,$^) -Wl,--version-script=tests/cuda/exports.map \
	    $(CUDNN_LIBS) -Wl,-rpath,$(dir $(cudnn_library)) -ljansson -lutf8proc -fopenmp \
	    $(STANDIN_LDFLAGS) -o $@

cuda_test_sources := $(wildcard tests/cuda/test_*.c)
CUDA_TESTS := $(cuda_test_sources:%.c=$(BUILD)/%)

$(CUDA_TESTS): $(BUILD)/%: $(BUILD)/objects/%.o \
               $(call objects_of,$(filter-out $(cuda_test_sources),$(wildcard tests/cuda/*.c))) \
               $(LIBRARY) | $(STANDIN_PLUGIN)
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(CC) $(SANITIZE) $(LDFLAGS) $^ -Wl,--as-needed -lcmocka $(LIBS) -o $@

TEST_PROGRAMS += $(STANDIN_TESTS) $(CUDA_TESTS)
TEST_PREREQUISITES += $(STANDIN_PLUGIN) $(STANDIN_NVML)

endif
