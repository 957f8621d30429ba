# Builds the stand-in device. Include it from the repository's root, after setting BUILD, CC, CXX,
# CUDA_INCLUDES, CUDNN_LIBS and SANITIZE. It defines:
#
#   STANDIN_OBJECTS   link these in place of libcudart and libcublas
#   STANDIN_LDFLAGS   and put these after them, with CUDNN_LIBS
#   STANDIN_CU_FLAGS  for compiling a .cu file with CXX; they must come before CUDA_INCLUDES
#   STANDIN_C_FLAGS   what the stand-in's own C files need, for a linter
#   STANDIN_DRIVER    a fake libcuda.so.1, in a folder of its own
#                     and a libnccl.so.2 that is a link to the test plug-in, if nccl.h is here
#   STANDIN_NVML      a fake NVML, beside it
#   STANDIN_TESTS     cmocka programs that check the stand-in itself

STANDIN_SOURCE := tests/standin
STANDIN_BUILD := $(BUILD)/standin

STANDIN_OBJECTS := $(STANDIN_BUILD)/standin.o
STANDIN_DRIVER := $(STANDIN_BUILD)/driver/libcuda.so.1
STANDIN_NVML := $(STANDIN_BUILD)/driver/libnvidia-ml.so.1
standin_has_nccl := $(wildcard $(addsuffix /nccl.h,$(filter /%,$(CUDA_INCLUDES)) /usr/include))
standin_checks := $(wildcard $(STANDIN_SOURCE)/checks/test_*.c)
STANDIN_TESTS := $(patsubst $(STANDIN_SOURCE)/%.c,$(STANDIN_BUILD)/%, \
                   $(filter-out $(if $(standin_has_nccl),,%/test_nccl.c),$(standin_checks)))

# shared.ld needs each variable in a section of its own. The fault handler rules out unloading.
STANDIN_CU_FLAGS := -x c++ -std=c++17 -I$(STANDIN_SOURCE)/include -fPIC -fdata-sections \
                    -fno-strict-aliasing -Wno-unknown-pragmas
STANDIN_LDFLAGS := -Wl,-T,$(STANDIN_SOURCE)/shared.ld -Wl,-Bsymbolic -Wl,-z,nodelete \
                   -pthread -ljansson -ldl -lstdc++ -lm
STANDIN_C_FLAGS = -std=c11 -D_GNU_SOURCE $(patsubst -I%,-isystem %,$(CUDA_INCLUDES))

standin_common = $(if $(SANITIZE),-O1,-O2) -g1 -Wall -Wextra -Werror -fPIC -fvisibility=hidden -MMD -MP
standin_objects_of = $(patsubst $(STANDIN_SOURCE)/%.c,$(STANDIN_BUILD)/%.o,$(wildcard $(1)))
standin_parts := $(call standin_objects_of,$(STANDIN_SOURCE)/runtime/*.c \
                                           $(STANDIN_SOURCE)/libraries/*.c \
                                           $(if $(standin_has_nccl),$(STANDIN_SOURCE)/nccl/*.c))
standin_helpers := $(call standin_objects_of,$(filter-out $(standin_checks), \
                                                          $(wildcard $(STANDIN_SOURCE)/checks/*.c)))
standin_support := $(standin_helpers) $(STANDIN_BUILD)/checks/kernels.o

# The libraries' inner loops work on ranges already checked, so they go without sanitizers.
standin_tuning = $(SANITIZE)
$(STANDIN_BUILD)/libraries/arithmetic.o: standin_tuning = -O3
$(STANDIN_BUILD)/runtime/card.o $(STANDIN_NVML): $(wildcard $(STANDIN_SOURCE)/cards/*.json)

$(standin_parts) $(STANDIN_TESTS:=.o) $(standin_helpers): \
        $(STANDIN_BUILD)/%.o: $(STANDIN_SOURCE)/%.c
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(STANDIN_C_FLAGS) $(standin_common) $(standin_tuning) -c $< -o $@

# A check reads the sanitizer's report of a flaw planted here, which a trap would not print.
standin_reporting = $(filter-out %trap-on-error,$(SANITIZE))
$(STANDIN_BUILD)/checks/kernels.o: $(STANDIN_SOURCE)/checks/kernels.cu
	@mkdir -p $(@D)
	$(CXX) $(STANDIN_CU_FLAGS) $(CUDA_INCLUDES) $(standin_common) $(standin_reporting) -c $< -o $@

# One object whose inner names are local, so that they cannot clash with the product's.
$(STANDIN_OBJECTS): $(standin_parts)
	$(LD) -r $^ -o $@.whole
	objcopy --wildcard -G 'cuda*' -G 'cublas*' -G 'cudnn*' -G 'nccl*' -G 'standin_*' $@.whole $@

$(STANDIN_DRIVER): $(STANDIN_SOURCE)/driver.c
$(STANDIN_NVML): $(addprefix $(STANDIN_SOURCE)/,nvml.c runtime/card.c runtime/card.h)
$(STANDIN_DRIVER) $(STANDIN_NVML): $(STANDIN_SOURCE)/runtime/machine.c $(STANDIN_SOURCE)/runtime/machine.h
	@mkdir -p $(@D)
	$(CC) $(STANDIN_C_FLAGS) $(filter-out -MMD -MP,$(standin_common)) -shared \
	    -Wl,-soname,$(@F) $(filter %.c,$^) -Wl,--as-needed -ljansson -o $@
	$(if $(standin_has_nccl),ln -sf ../libnntui-cuda.so $(@D)/libnccl.so.2)

standin_cudnn_path = $(patsubst -L%,-Xlinker -rpath=%,$(filter -L%,$(CUDNN_LIBS)))

# Each check loads the fake driver, as the product does, so the real cuDNN finds that one too.
$(STANDIN_TESTS): %: %.o $(standin_support) $(STANDIN_OBJECTS) $(STANDIN_DRIVER) \
                  $(STANDIN_SOURCE)/shared.ld | $(STANDIN_NVML)
	$(CC) $(standin_reporting) $(filter %.o,$^) -Wl,--push-state,--no-as-needed $(STANDIN_DRIVER) \
	    -Wl,--pop-state -Wl,-rpath,'$$ORIGIN/../driver' $(CUDNN_LIBS) -lcmocka \
	    $(standin_cudnn_path) $(STANDIN_LDFLAGS) -o $@

-include $(wildcard $(STANDIN_BUILD)/*/*.d)
