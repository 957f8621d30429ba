# Tests are cmocka programs, tests/*/test_*.c, and scripts, tests/*/test_*.sh. The other C files of
# a folder are linked into each of its programs. tests/cuda and tests/standin belong to cuda.mk.

TEST_SOURCES := $(filter-out tests/cuda/% tests/standin/%,$(wildcard tests/*/test_*.c))
# The screen's go first: they mostly wait, and at the end nothing would be left to run beside them.
TEST_SCRIPTS := $(wildcard tests/screen/test_*.sh) $(filter-out tests/screen/%,$(wildcard tests/*/test_*.sh))
TEST_PROGRAMS += $(patsubst %.c,$(BUILD)/%,$(TEST_SOURCES))

# Sanitizers have no real plug-in and an allocator of their own. Nor have they anything to add to
# tests whose time goes to the real cuDNN's planner, to Python or to the GPU check's scripts; or to
# those that time, or repeat, the ops which other tests run under them.
ifneq ($(SANITIZE),)
TEST_SCRIPTS := $(filter-out tests/cuda/test_kernels.sh tests/cuda/test_gpu_check.sh \
                             tests/export/test_readers.sh tests/cuda/test_doctor.sh \
                             tests/numerics/test_selftest.sh,$(TEST_SCRIPTS))
TEST_PROGRAMS := $(filter-out %/tests/numerics/test_allocation %/tests/cuda/test_planning,$(TEST_PROGRAMS))
endif

# Without the toolkit these have no program, and run.sh reports each as skipped.
ifdef cuda_absence
UNBUILT_TESTS := $(wildcard tests/cuda/test_*.c tests/standin/checks/test_*.c)
check: export NNTUI_WHY_NO_CUDA := $(cuda_absence)
endif

test_helpers = $(foreach file,$(wildcard $(dir $(1))*.c tests/support/*.c), \
                 $(if $(filter test_%,$(notdir $(file))),,$(file)))

define test_rule
$(BUILD)/$(1:.c=): $(call objects_of,$(1) $(sort $(call test_helpers,$(1)))) $(SCREEN_LIBRARY) $(LIBRARY)
	@mkdir -p $$(@D)
	@echo "  LD  $$@"
	@$$(CC) $$(SANITIZE) $$(LDFLAGS) $$^ -Wl,--as-needed -lcmocka $$(LIBS) -o $$@
endef
$(foreach source,$(TEST_SOURCES),$(eval $(call test_rule,$(source))))

# Programs of one file, which scripts run.
TEST_TOOLS := $(BUILD)/tests/libraries/choose $(BUILD)/tests/ranks/player/player
TEST_PREREQUISITES += $(TEST_TOOLS)

$(TEST_TOOLS): $(BUILD)/%: $(BUILD)/objects/%.o $(LIBRARY)
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(CC) $(SANITIZE) $(LDFLAGS) $^ -Wl,--as-needed $(LIBS) -o $@

# Exports are read back by onnxruntime and TensorBoard. Where pip cannot get them, those tests skip.
READERS := build/readers
export NNTUI_PYTHON ?= $(abspath $(READERS))/bin/python
TEST_PREREQUISITES += $(BUILD)/tests/export/write_cases

$(READERS)/installed: tests/export/requirements.txt
	@echo "  PIP $<"
	@python3 -m venv $(READERS) && $(READERS)/bin/pip install --quiet --no-compile -r $< && touch $@ || true

LINT_TOOLS := build/lint-tools

$(LINT_TOOLS)/installed:
	@echo "  PIP ruff mypy"
	@python3 -m venv $(LINT_TOOLS) && $(LINT_TOOLS)/bin/pip install --quiet --no-compile ruff mypy
	@touch $@

python-tools: $(READERS)/installed $(LINT_TOOLS)/installed

$(BUILD)/tests/export/write_cases: \
    $(call objects_of,$(wildcard tests/export/*.c) tests/numerics/random_model.c) $(LIBRARY)
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(CC) $(SANITIZE) $(LDFLAGS) $^ -Wl,--as-needed $(LIBS) -o $@

.PHONY: test check cpu-kernels test-sanitized test-threads python-tools lint lint-installed bench bench-gpu \
        bench-ranks check-torch bench-torch check-language bench-language bench-quality gpu-check capture soak fuzz

test:
	@.make/packages.sh test
	@$(MAKE) -j$$(nproc) all check

# ONLY=word runs the tests whose path holds that word.
chosen = $(foreach test,$(1),$(if $(findstring $(or $(ONLY),/),$(test)),$(test)))

check: $(PROGRAM) $(call chosen,$(TEST_PROGRAMS)) $(TEST_PREREQUISITES) \
       $(if $(call chosen,$(wildcard tests/export/test_*.sh)),$(READERS)/installed)
	@tests/run.sh $(BUILD) $(call chosen,$(TEST_PROGRAMS) $(TEST_SCRIPTS) $(UNBUILT_TESTS))

# Sanitizers provoke false warnings, so only the plain build makes errors of them.
ADDRESS_SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -Wno-error

# Their tables are full of addresses, which a movable program would have to adjust at every start.
ifneq ($(SANITIZE),)
$(PROGRAM) $(TEST_PROGRAMS) $(TEST_TOOLS): private override LDFLAGS += -no-pie
endif

# The sets of CPU kernels are one source. So AddressSanitizer takes only the widest that this
# processor runs, and emulated bf16; the other sets come from the plain build.
widest_set = $(shell grep -qw avx512vl /proc/cpuinfo && echo avx512 || \
                     { grep -qw avx2 /proc/cpuinfo && echo avx2; } || echo baseline)
watched_kernels = $(filter %-$(widest_set).o %-emulated.o,$(KERNEL_OBJECTS))
ASAN_KERNELS = $(watched_kernels:$(BUILD)/%=$(BUILD)/asan/%) $(filter-out $(watched_kernels),$(KERNEL_OBJECTS))

cpu-kernels: $(KERNEL_OBJECTS)
	@:

# Below -O2 a product's sums stay in memory, where every use of them is checked.
test-sanitized:
	@.make/packages.sh test
	@$(MAKE) -j$$(nproc) cpu-kernels
	@$(MAKE) -j$$(nproc) BUILD=$(BUILD)/asan CFLAGS='-O1 -g1' SANITIZE='$(ADDRESS_SANITIZERS) $(SANITIZER_FLAGS)' \
	    KERNEL_FLAGS='$(KERNEL_FLAGS) -O2' KERNEL_OBJECTS='$(ASAN_KERNELS)' check

# OpenMP's runtime is not instrumented, so these use one compute thread and the plain build's kernels.
MAKE_WITH_TSAN = $(MAKE) -j$$(nproc) cpu-kernels && \
                 $(MAKE) -j$$(nproc) BUILD=$(BUILD)/tsan CFLAGS='-O0 -g1' SANITIZE=-fsanitize=thread \
                 KERNEL_OBJECTS='$(strip $(KERNEL_OBJECTS))'
RUN_WITH_TSAN = OMP_THREAD_LIMIT=1 setarch -R tests/run.sh $(BUILD)/tsan

test-threads:
	@.make/packages.sh test
	+@$(MAKE_WITH_TSAN) $(BUILD)/tsan/nntui $(BUILD)/tsan/tests/unit/test_ring
	@$(RUN_WITH_TSAN) $(BUILD)/tsan/tests/unit/test_ring tests/runs/test_steering.sh tests/runs/test_soak.sh \
	    tests/runs/test_mishaps.sh

lint: $(OP_LIST) $(MESSAGE_HEADERS)
	@.make/packages.sh lint
	@$(MAKE) lint-installed

# By itself, since it needs the headers that have just been installed.
lint-installed: $(LINT_TOOLS)/installed
	@.make/lint.sh '$(CPPFLAGS) $(MPI_LINT_FLAGS) -std=gnu11 -fopenmp' '$(CUDA_LINT_FLAGS)'

# The peers of the scripts in tests/NAME have a Python environment of their own.
$(BUILD)/peers/%/installed: tests/%/requirements.txt
	python3 -m venv $(BUILD)/peers/$*
	$(BUILD)/peers/$*/bin/pip install --quiet -r $<
	@touch $@

# with_peers NAME, SCRIPT AND FLAGS
define with_peers
	@.make/packages.sh bench
	@$(MAKE) -j$$(nproc) all $(BUILD)/peers/$(1)/installed
	$(BUILD)/peers/$(1)/bin/python -B tests/$(1)/$(2) --nntui $(PROGRAM)
endef

bench:
	$(call with_peers,bench,compare.py $(BENCH_FLAGS))

bench-gpu:
	$(call with_peers,bench,gpu_goals.py $(BENCH_FLAGS))

bench-ranks:
	@.make/packages.sh test
	$(call with_peers,bench,ranks.py $(BENCH_FLAGS))

bench-quality:
	$(call with_peers,quality,measure.py $(QUALITY_FLAGS))

check-torch:
	$(call with_peers,torch,compare.py $(TORCH_FLAGS))

bench-torch:
	$(call with_peers,torch,speed.py $(TORCH_FLAGS))

check-language:
	@.make/packages.sh language
	@$(MAKE) -j$$(nproc) $(BUILD)/tests/text/test_expected
	$(call with_peers,text,compare.py --checker $(BUILD)/tests/text/test_expected)
	$(call with_peers,language,compare.py $(LANGUAGE_FLAGS))

LANGUAGE_ROWS := tiny-gpt,distilgpt2,smollm2-lora,generate

bench-language:
	$(call with_peers,bench,compare.py --models $(LANGUAGE_ROWS) $(BENCH_FLAGS))

gpu-check: all
	@CHECK_REPORT="$${CHECK_REPORT:-$(BUILD)/gpu-check.txt}" tests/gpu-check.sh $(PROGRAM)

capture: all
	@.make/capture.sh $(PROGRAM)

SOAK_SECONDS ?= 1200

soak:
	@.make/packages.sh test
	@$(MAKE) -j$$(nproc) all $(BUILD)/tests/runs/test_branches
	+@$(MAKE_WITH_TSAN) $(BUILD)/tsan/nntui
	@NNTUI_KILLS=200 tests/run.sh $(BUILD) tests/runs/test_crashes.sh $(BUILD)/tests/runs/test_branches
	@NNTUI_SOAK_SECONDS=$(SOAK_SECONDS) tests/run.sh $(BUILD) tests/runs/test_soak.sh
	@NNTUI_SOAK_SECONDS=$(SOAK_SECONDS) $(RUN_WITH_TSAN) tests/runs/test_soak.sh

FUZZ_SECONDS ?= 600

$(BUILD)/fuzzer: $(call objects_of,$(wildcard tests/fuzz/*.c)) $(LIBRARY)
	@$(CC) $(SANITIZE) -fsanitize=fuzzer $(LDFLAGS) $^ -Wl,--as-needed $(LIBS) -o $@

# The arithmetic kernels parse nothing, and compile far quicker without instrumentation.
fuzz:
	@.make/packages.sh fuzz
	@$(MAKE) -j$$(nproc) BUILD=$(BUILD)/fuzz CC=clang CFLAGS='-O1 -g' KERNEL_FLAGS='-fno-sanitize=all -O0' \
	    SANITIZE='$(ADDRESS_SANITIZERS) -fsanitize=fuzzer-no-link' $(BUILD)/fuzz/fuzzer
	@tests/fuzz/run.sh $(BUILD)/fuzz/fuzzer $(FUZZ_SECONDS)
