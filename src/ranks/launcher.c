#include "ranks/launcher.h"

#include "base/plugin_path.h"
#include "base/version.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *sign;     /* a variable that it sets */
    const char *variable; /* that gives the number of processes; NULL if there is only one */
    const char *name;
} Launcher;

/* The first that fits counts, since mpirun may run inside srun. SLURM_NTASKS would not do: a batch
 * script has it too. */
static const Launcher launchers[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun"},
    {"MPI_LOCALRANKID", "PMI_SIZE", "MPICH's mpirun"},
    {"SLURM_PTY_PORT", NULL, "srun --pty"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS", "srun"},
    {"PMI_SIZE", "PMI_SIZE", "the launcher"},
};

static const Launcher *find_launcher(void)
{
    for (int i = 0; i < COUNT_OF(launchers); i++) {
        if (getenv(launchers[i].sign)) {
            return launchers[i].variable ? &launchers[i] : NULL;
        }
    }
    return NULL;
}

/* Whether a record in one of a process's files under /proc holds this text. */
static bool process_file_holds(pid_t process, const char *name, int separator, const char *text)
{
    FILE *stream = fopen(text_label("/proc/%d/%s", process, name).text, "re");
    if (!stream) {
        return false;
    }
    char *record = NULL;
    size_t capacity = 0;
    bool holds = false;
    while (!holds && getdelim(&record, &capacity, separator, stream) > 0) {
        holds = strstr(record, text) != NULL;
    }
    free(record);
    fclose(stream);
    return holds;
}

static pid_t parent_of(pid_t process)
{
    double parent = file_find_number(text_label("/proc/%d/status", process).text, "PPid:");
    return parent > 0 ? (pid_t)parent : 0;
}

/* Children inherit the launcher's variables. Below a wrapper, such as a script or a profiler, this
 * process is the rank; below a program that uses MPI, that program is. */
static bool descends_from_rank(const Launcher *launcher)
{
    for (pid_t process = getppid(); process_file_holds(process, "environ", 0, launcher->variable);
         process = parent_of(process)) {
        if (process_file_holds(process, "maps", '\n', "/libmpi")) {
            return true;
        }
    }
    return false;
}

static const MpiPlugin *load_plugin(Error *error)
{
    Path path = plugin_path("NNTUI_MPI_PLUGIN", "libnntui-mpi.so");
    if (!file_exists(path.text)) {
        error_set(error, ERROR_INPUT,
                  "this nntui has no MPI plug-in (libnntui-mpi.so); install MPI with its mpicc, "
                  "and run make again");
        return NULL;
    }
    /* Open MPI loads parts of itself that look for its symbols in the program. */
    void *handle = dlopen(path.text, RTLD_NOW | RTLD_GLOBAL);
    if (!handle) {
        error_set(error, ERROR_INPUT,
                  "the MPI plug-in does not load (%s); load the MPI that it was built with, or "
                  "build it again with this one's mpicc (make MPICC=...)",
                  dlerror());
        return NULL;
    }
    const MpiPlugin *plugin = dlsym(handle, MPI_PLUGIN_SYMBOL);
    if (!plugin || plugin->interface != TRANSPORT_INTERFACE ||
        !text_equal(plugin->version, NNTUI_VERSION)) {
        error_set(error, ERROR_INPUT,
                  "%s belongs to another version of nntui; install both together", path.text);
        return NULL;
    }
    return plugin;
}

static bool refuse_launcher(const MpiPlugin *plugin, Error *error)
{
    return error_input(error,
                       "the MPI plug-in was built for %s, which cannot join them; use that MPI's "
                       "own mpirun or srun --mpi=%s, or build with the launcher's mpicc (make "
                       "MPICC=...)",
                       plugin->is_open_mpi ? "Open MPI" : "MPICH",
                       plugin->is_open_mpi ? "pmix" : "pmi2");
}

static bool join(Transport **transport, int64_t count, Error *error)
{
    const MpiPlugin *plugin = load_plugin(error);
    if (!plugin) {
        return false;
    }
    /* Either MPI may end the process as it starts, before the remedy can be named. */
    bool is_foreign =
        plugin->is_open_mpi ? !getenv("PMIX_RANK") : getenv("OMPI_COMM_WORLD_SIZE") != NULL;
    if (is_foreign) {
        return refuse_launcher(plugin, error);
    }
    Transport *world = plugin->open();
    if (!world) {
        return error_failed(error, "MPI does not start with MPI_THREAD_SERIALIZED");
    }
    /* Under a launcher that it does not know, MPI makes each process a world of its own. */
    if (world->count != count) {
        world->close(world);
        return refuse_launcher(plugin, error);
    }
    *transport = world;
    return true;
}

int64_t launcher_count(void)
{
    const Launcher *launcher = find_launcher();
    int64_t count = 0;
    bool is_one_of_several =
        launcher && text_to_integer(text_or_empty(getenv(launcher->variable)), &count) &&
        count > 1 && !*text_or_empty(getenv("NNTUI_ALONE")) && !descends_from_rank(launcher);
    return is_one_of_several ? count : 1;
}

bool launcher_join(Transport **transport, Error *error)
{
    *transport = NULL;
    int64_t count = launcher_count();
    if (count == 1) {
        return true;
    }
    if (join(transport, count, error)) {
        return true;
    }
    Error cause = *error;
    error_set(error, cause.kind,
              "%s started %lld processes, but %s; for separate runs, set NNTUI_ALONE=1",
              find_launcher()->name, (long long)count, cause.text);
    return false;
}
