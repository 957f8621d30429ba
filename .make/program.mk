# Builds the library that holds everything but the command line and the screen, and the program.

# DEPENDENCIES names a prefix, such as a conda environment, to take the libraries from.
ifdef DEPENDENCIES
override CPPFLAGS += -isystem $(DEPENDENCIES)/include -isystem $(DEPENDENCIES)/include/ncursesw
override LDFLAGS += -L$(DEPENDENCIES)/lib -Wl,-rpath,$(DEPENDENCIES)/lib
LIBS_OF_PREFIX := $(if $(wildcard $(DEPENDENCIES)/lib/libiconv.so),-liconv) -ltinfow
endif

override CPPFLAGS += -D_GNU_SOURCE -DNCURSES_WIDECHAR=1 -Isrc -Ikernels -I. -I$(BUILD)/generated
override CFLAGS += -std=gnu11 -Wall -Wextra -fopenmp -fPIC -fno-math-errno $(if $(WERROR),-Werror)
# clang reports each loop that it was asked to vectorise and, under a sanitizer say, could not.
override CFLAGS += $(if $(findstring clang,$(CC)),-Wno-pass-failed)
LIBS := -ldnnl -lyaml -ljansson -larchive -lnettle -lcsv -ljpeg -lpng -lwebpdemux -lwebp -lexif \
        -lutf8proc -lpcre2-8 -lprotobuf-c -lz -lncursesw $(or $(LIBS_OF_PREFIX),-ltinfo) -fopenmp -pthread -ldl -lm
LIBS += -Wl,--dynamic-list=src/ops/exports.list

PROGRAM := $(BUILD)/nntui
LIBRARY := $(BUILD)/libnntui.a
SCREEN_LIBRARY := $(BUILD)/libnntui-screen.a
PRODUCTS := $(PROGRAM)

objects_of = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))

# Each CPU kernel is compiled once for every instruction set; the program picks one when it starts.
IS_X86 := $(filter x86_64%,$(shell $(CC) -dumpmachine 2>/dev/null))
KERNEL_SETS := baseline $(if $(IS_X86),avx2 avx512)
KERNEL_FLAGS := -ffp-contract=fast -fno-trapping-math
KERNEL_FLAGS_avx2 := -mavx2 -mfma
KERNEL_FLAGS_avx512 := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512

# Only the products have a form in bf16: for its instructions, and with those emulated.
BF16_SETS := emulated $(if $(IS_X86),avx512bf16)
BF16_SOURCES := kernels/cpu/gemm.c kernels/cpu/bf16/product.c kernels/cpu/bf16/amx.c
KERNEL_FLAGS_emulated := -DBF16_PAIRS -DBF16_EMULATED -Wno-psabi
KERNEL_FLAGS_avx512bf16 := -DBF16_PAIRS $(KERNEL_FLAGS_avx512) -mavx512bf16

KERNEL_OBJECTS := $(foreach set,$(KERNEL_SETS), \
    $(patsubst %.c,$(BUILD)/objects/%-$(set).o,$(wildcard kernels/cpu/*.c)))
KERNEL_OBJECTS += $(foreach set,$(BF16_SETS),$(BF16_SOURCES:%.c=$(BUILD)/objects/%-$(set).o)) \
                  $(patsubst %,$(BUILD)/objects/kernels/cpu/bf16/%-emulated.o,emulation amx_emulation)

LIBRARY_SOURCES := $(filter-out src/cli/% src/backend/cuda/% src/ranks/mpi/%,$(shell find src -name '*.c'))
MESSAGES := onnx tensorboard
MESSAGE_HEADERS := $(MESSAGES:%=$(BUILD)/generated/%.pb-c.h)
LIBRARY_OBJECTS := $(call objects_of,$(LIBRARY_SOURCES)) $(KERNEL_OBJECTS) $(BUILD)/objects/builtins.o \
                   $(MESSAGES:%=$(BUILD)/objects/%.pb-c.o)

# protoc-c turns ONNX's own schema, and our part of TensorBoard's, into C.
ONNX_PROTO ?= $(firstword $(wildcard $(DEPENDENCIES:%=%/include/onnx/onnx.proto) \
                  /usr/local/include/onnx/onnx.proto) /usr/include/onnx/onnx.proto)
PROTOC_C ?= $(firstword $(wildcard $(DEPENDENCIES:%=%/bin/protoc-c)) protoc-c)
$(BUILD)/generated/onnx.pb-c.h: $(ONNX_PROTO)
$(BUILD)/generated/tensorboard.pb-c.h: src/export/tensorboard.proto
$(MESSAGE_HEADERS):
	@mkdir -p $(@D)
	@$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<
$(call objects_of,$(wildcard src/onnx/*.c src/export/*.c)): | $(MESSAGE_HEADERS)

$(BUILD)/objects/%.pb-c.o: $(BUILD)/generated/%.pb-c.h
	@mkdir -p $(@D)
	@$(CC) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -c $(<:.h=.c) -o $@

# So that a new op is one new file, the list of ops is made from the files.
OP_LIST := $(BUILD)/generated/op_list.h
$(OP_LIST): .make/op_list.sh src/ops $(wildcard src/ops/*.c)
	@.make/op_list.sh $@ $(sort $(filter %.c,$^))

$(BUILD)/objects/%.o: %.c | $(OP_LIST)
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -MMD -MP -c $< -o $@

define kernel_rule
$(BUILD)/objects/%-$(1).o: %.c
	@mkdir -p $$(@D)
	@echo "  CC  $$< ($(1))"
	@$$(CC) $$(CPPFLAGS) $$(CFLAGS) $$(SANITIZE) $$(KERNEL_FLAGS) $$(KERNEL_FLAGS_$(1)) \
	    -DKERNEL_SET=$(1) -MMD -MP -c $$< -o $$@
endef
$(foreach set,$(KERNEL_SETS) $(BF16_SETS),$(eval $(call kernel_rule,$(set))))

# Runs record which build made them: a checksum of the sources that decide the numbers.
NUMERIC_SOURCES := $(sort $(shell find kernels src/backend src/base src/graph src/ops \
                                      src/program src/prepare -type f))
$(BUILD)/objects/src/engine/environment.o: $(NUMERIC_SOURCES)
$(BUILD)/objects/src/engine/environment.o: \
    override CPPFLAGS += -DNNTUI_BUILD='"$(shell cat $(NUMERIC_SOURCES) | md5sum | cut -c1-10)"'

$(BUILD)/objects/builtins.o: .make/embed.sh $(wildcard models/*.yaml datasets/*.yaml) models datasets
	@mkdir -p $(@D)
	@.make/embed.sh models datasets | $(CC) $(CPPFLAGS) $(CFLAGS) -x c -c - -o $@

$(LIBRARY): $(LIBRARY_OBJECTS)
$(SCREEN_LIBRARY): $(call objects_of,$(shell find ui -name '*.c'))
$(LIBRARY) $(SCREEN_LIBRARY):
	@rm -f $@
	@$(AR) qcs $@ $^

$(PROGRAM): $(call objects_of,$(wildcard src/cli/*.c)) $(SCREEN_LIBRARY) $(LIBRARY)
	@echo "  LD  $@"
	@$(CC) $(SANITIZE) $(LDFLAGS) $^ -Wl,--as-needed $(LIBS) -o $@

# Filled in test.mk, cuda.mk and mpi.mk.
TEST_PROGRAMS :=
TEST_PREREQUISITES :=
