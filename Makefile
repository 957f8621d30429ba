# `make` builds build/nntui and installs nothing. Most other targets first install any system
# packages that are missing. docs/building.md lists the other targets and the variables.

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
SANITIZE ?=

ifeq ($(filter -j%,$(MAKEFLAGS))$(filter clean,$(MAKECMDGOALS)),)
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif
endif
MAKEFLAGS += --no-print-directory --no-builtin-rules

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

include .make/program.mk
-include .make/cuda.mk
include .make/mpi.mk
include .make/test.mk
-include .make/package.mk

.PHONY: all run clean

all: $(PRODUCTS)

run:
	@.make/packages.sh run
	@$(MAKE) -j$$(nproc) all
	@$(PROGRAM)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
