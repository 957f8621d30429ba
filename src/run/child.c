#include "run/child.h"

#include "base/clock.h"
#include "base/own_program.h"
#include "base/status.h"
#include "run/hub.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMPLAINT_PREFIX "nntui: "
#define LOOK_SECONDS 0.05

pid_t child_fork(int last_signal, Error *error)
{
    fflush(stdout);
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, children leave no status */
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0) {
        error_set(error, ERROR_FAILED, "cannot start a process: %m");
    }
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, last_signal) != 0 || getppid() != parent)) {
        _exit(STATUS_FAILED);
    }
    return child;
}

/* ---- In the child ---- */

/* Signals from the terminal are the parent's to pass on, and its lock must end with it. */
static void leave_parent(int complaints)
{
    setsid();
    hub_hold_signals();
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    dup2(complaints, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
}

/* The child of a parent that was killed a moment ago may not have died yet. */
static void await_folder(const char *folder)
{
    while (folder_is_locked(folder)) {
        clock_sleep(LOOK_SECONDS);
    }
}

/* ---- In the parent ---- */

/* A launcher's variables are not meant for the child. The caller frees the list, not its texts. */
static char **environment_of_child(void)
{
    char **variables = NULL;
    int count = 0;
    *APPEND(variables, count) = "NNTUI_ALONE=1";
    for (char **variable = environ; *variable; variable++) {
        if (!text_starts_with(*variable, "NNTUI_ALONE=")) {
            *APPEND(variables, count) = *variable;
        }
    }
    *APPEND(variables, count) = NULL;
    return variables;
}

bool child_run_start(ChildRun *child, ChildCommand command, Error *error)
{
    int complaints = memfd_create("complaints", MFD_CLOEXEC);
    if (complaints < 0) {
        return error_failed(error, "cannot start a process: %m");
    }
    Path program = own_program();
    char **variables = environment_of_child();
    pid_t pid = child_fork(command.saves_if_orphaned ? SIGTERM : SIGKILL, error);
    if (pid == 0) {
        leave_parent(complaints);
        await_folder(command.folder);
        execve(program.text, (char *const *)command.words, variables);
        fprintf(stderr, COMPLAINT_PREFIX "cannot start %s: %m\n", program.text);
        _exit(STATUS_FAILED);
    }
    free(variables);
    if (pid < 0) {
        close(complaints);
        return false;
    }
    *child = (ChildRun){
        .pid = pid, .complaints = complaints, .folder = path_format("%s", command.folder)};
    return true;
}

void child_run_follow(ChildRun *child, EventTaker *take, void *reader)
{
    journal_read(path_join(child->folder.text, RUN_EVENTS).text, &child->log_offset, -1, take,
                 reader);
}

void child_run_stop(const ChildRun *child)
{
    kill(child->pid, SIGTERM);
}

void child_run_kill(const ChildRun *child)
{
    kill(child->pid, SIGKILL);
}

bool child_run_has_ended(ChildRun *child)
{
    return waitpid(child->pid, &child->wait_status, WNOHANG) != 0;
}

int child_run_status(const ChildRun *child)
{
    return WIFEXITED(child->wait_status) ? WEXITSTATUS(child->wait_status) : STATUS_FAILED;
}

Passage child_run_complaint(const ChildRun *child)
{
    Passage line;
    if (WIFSIGNALED(child->wait_status)) {
        TEXT_FORMAT(line.text, "its process was ended by a signal: %s",
                    strsignal(WTERMSIG(child->wait_status)));
        return line;
    }
    Passage tail = {""};
    off_t room = sizeof tail.text - 1;
    off_t start = larger(lseek(child->complaints, 0, SEEK_END) - room, 0);
    const char *last =
        pread(child->complaints, tail.text, (size_t)room, start) > 0 ? tail.text : "";
    for (const char *next; (next = strstr(last, COMPLAINT_PREFIX));) {
        last = next + strlen(COMPLAINT_PREFIX);
    }
    TEXT_FORMAT(line.text, "%.*s", (int)strcspn(last, "\n"), last);
    return line;
}

void child_run_free(ChildRun *child)
{
    close(child->complaints);
    *child = (ChildRun){0};
}
