# shellcheck shell=bash
# Sourced after the harness, by scripts that start ranks with Open MPI's mpirun.

export NNTUI_MPI_PLUGIN=${NNTUI%/*}/libnntui-mpi.so
[[ -f $NNTUI_MPI_PLUGIN ]] || skip "this build has no MPI plug-in"
mpirun --version 2>&1 | grep -q 'Open MPI' || skip "there is no mpirun of Open MPI"

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# More ranks than cores, none of them pinned; and none of mpirun's own advice.
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_MCA_orte_execute_quiet=1
# Shared memory alone, which saves the search for networks and works in any container.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export OMPI_MCA_plm=isolated OMPI_MCA_osc=pt2pt HWLOC_COMPONENTS=-gl,-opencl,-pci

# launch COUNT PROGRAM ARGUMENT...: once a rank has failed, mpirun kills the rest at once. Leaks are not
# looked for, since Open MPI keeps memory to the end, from libraries that it has unloaded.
launch() {
    # mpiruns that share a folder race to make and remove it, and killed ranks leave their files.
    local scratch=$XDG_CACHE_HOME/mpirun-$BASHPID
    mkdir -p "$scratch"
    OMPI_MCA_orte_tmpdir_base=$scratch OMPI_MCA_btl_vader_backing_directory=$scratch \
    ASAN_OPTIONS=detect_leaks=0${ASAN_OPTIONS:+:$ASAN_OPTIONS} \
        mpirun --stdin none --mca odls_base_sigkill_timeout 0 -np "$1" "${@:2}"
}

# on_ranks COUNT ARGUMENT...: runs nntui.
on_ranks() {
    launch "$1" "$NNTUI" "${@:2}"
}
