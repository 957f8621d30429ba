# Builds the MPI plug-in with the compiler wrapper that MPICC names.

MPICC ?= mpicc
MPI_PLUGIN :=
MPI_LINT_FLAGS :=

# Open MPI's wrapper and MPICH's both print their command with -show.
mpi_command := $(shell $(MPICC) -show 2>/dev/null)

ifeq ($(mpi_command),)

.PHONY: mpi-absence
all: mpi-absence
mpi-absence:
	@echo "Building without MPI, so not for mpirun or srun: there is no '$(MPICC)' (set MPICC)."

else

MPI_PLUGIN := $(BUILD)/libnntui-mpi.so
MPI_LINT_FLAGS := $(patsubst -I%,-isystem %,$(filter -I%,$(mpi_command)))
PRODUCTS += $(MPI_PLUGIN)
TEST_PREREQUISITES += $(MPI_PLUGIN)

# Changes only when the MPI does, so that the plug-in is then built again.
.PHONY: mpi-choice
$(BUILD)/generated/mpi-command: mpi-choice
	@mkdir -p $(@D)
	@echo '$(mpi_command)' | cmp -s - $@ || echo '$(mpi_command)' >$@

$(MPI_PLUGIN): src/ranks/mpi/plugin.c src/ranks/transport.h src/base/version.h $(BUILD)/generated/mpi-command
	@echo "  LD  $@"
	@OMPI_CC='$(CC)' MPICH_CC='$(CC)' $(MPICC) -Isrc $(filter-out -fopenmp,$(CFLAGS)) $(SANITIZE) -shared $< -o $@

endif
