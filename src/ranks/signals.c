#include "ranks/signals.h"

#include <stdbool.h>
#include <unistd.h>

#define ECHO_SECONDS 1.0

static const int passed[PASSED_SIGNALS] = {SIGINT, SIGTERM, SIGXCPU, SIGUSR1, SIGUSR2};

sigset_t signals_of_followers(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    for (int i = 0; i < PASSED_SIGNALS; i++) {
        sigaddset(&set, passed[i]);
    }
    return set;
}

void signals_take(SignalCounts *counts)
{
    sigset_t set = signals_of_followers();
    for (siginfo_t info; sigtimedwait(&set, &info, &(struct timespec){0}) > 0;) {
        bool is_typed =
            info.si_signo == SIGINT && info.si_code == SI_KERNEL; /* rank 0 has it too */
        for (int i = 0; i < PASSED_SIGNALS; i++) {
            counts->of[i] += info.si_signo == passed[i] && !is_typed;
        }
    }
}

void signals_raise(SignalEchoes *echoes, const SignalCounts *before, const SignalCounts *after,
                   double now)
{
    for (int i = 0; i < PASSED_SIGNALS; i++) {
        if (after->of[i] != before->of[i] && now >= echoes->until[i]) {
            echoes->until[i] = now + ECHO_SECONDS;
            kill(getpid(), passed[i]);
        }
    }
}
