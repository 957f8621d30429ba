#include "ranks/roster.h"

#include "base/file.h"
#include "base/memory.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#define LONGEST_SILENCE 30.0
#define SUSPECT_SILENCE 0.25 /* from when its process is looked for */

static const Verdict all_is_well = {.rank = -1};

Roster roster_new(int own, int count, Range peers)
{
    Entry *entries = memory_new((size_t)count, sizeof *entries);
    return (Roster){.entries = entries, .own = own, .peers = peers, .timeout = INFINITY};
}

void roster_free(Roster *roster)
{
    free(roster->entries);
}

static bool process_is_gone(pid_t process)
{
    Label folder = text_label("/proc/%d", process);
    Phrase state = file_find_line(path_join(folder.text, "status").text, "State:");
    return !file_exists(folder.text) || strstr(state.text, "zombie");
}

void roster_introduce(Roster *roster, const Member *members)
{
    TEXT_COPY(roster->entries[roster->own].host, members[roster->own].host);
    for (int64_t peer = roster->peers.begin; peer < roster->peers.end; peer++) {
        const Member *member = &members[peer];
        TEXT_COPY(roster->entries[peer].host, member->host);
        if (member_is_in_sight(&members[roster->own], member) &&
            !process_is_gone(member->process)) {
            roster->entries[peer].process = member->process;
        }
    }
}

Verdict roster_blame(const Roster *roster, int rank, const char *format, ...)
{
    Passage rest;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rest.text, sizeof rest.text, format, arguments);
    va_end(arguments);

    const char *host = roster->entries[rank].host;
    Verdict verdict = {.rank = rank};
    TEXT_FORMAT(verdict.text.text, "rank %d%s%s%s", rank, *host ? " on " : "", host, rest.text);
    return verdict;
}

bool roster_sees_gone(const Roster *roster, int rank)
{
    pid_t process = roster->entries[rank].process;
    return process && process_is_gone(process);
}

static Verdict find_silent(const Roster *roster, double limit)
{
    for (int peer = (int)roster->peers.begin; peer < roster->peers.end; peer++) {
        const Entry *entry = &roster->entries[peer];
        double silence = entry->note.stage < STAGE_CLOSED ? roster->now - entry->heard_at : 0;
        if (silence > SUSPECT_SILENCE && roster_sees_gone(roster, peer)) {
            return roster_blame(roster, peer, " has died");
        }
        if (silence > limit) {
            return roster_blame(roster, peer,
                                " has given no sign of life for %s: it is stopped, dead or cut off",
                                text_duration(silence).text);
        }
    }
    return all_is_well;
}

/* The rank that has been longest in an activity, if that is more than `seconds`; or else -1. */
static int longest_in(const Roster *roster, Activity activity, double seconds)
{
    int found = -1;
    for (int rank = 0; rank < roster->peers.end; rank++) {
        const Note *note = &roster->entries[rank].note;
        if (note->activity == activity && note->seconds > seconds) {
            found = rank;
            seconds = note->seconds;
        }
    }
    return found;
}

static Verdict find_late(const Roster *roster)
{
    int waiter = longest_in(roster, ACTIVITY_WAITING, roster->timeout);
    if (waiter < 0) {
        return all_is_well;
    }
    /* A rank that has fallen silent since the wait began is the cause, whatever it last said. */
    Verdict silent = find_silent(roster, roster->timeout / 2);
    if (silent.rank >= 0) {
        return silent;
    }
    Label timeout = text_duration(roster->timeout);
    int late = longest_in(roster, ACTIVITY_WORKING, 0);
    return late >= 0 ? roster_blame(roster, late, " hangs: the others have waited %s for it",
                                    timeout.text)
                     : roster_blame(roster, waiter,
                                    " has waited %s although every rank has come: a device or the "
                                    "network hangs",
                                    timeout.text);
}

Verdict roster_judge(const Roster *roster)
{
    Verdict silent = find_silent(roster, fmin(LONGEST_SILENCE, roster->timeout));
    return silent.rank >= 0 || roster->own > 0 ? silent : find_late(roster);
}

bool roster_peers_have_reached(const Roster *roster, Stage stage)
{
    for (int64_t peer = roster->peers.begin; peer < roster->peers.end; peer++) {
        if (roster->entries[peer].note.stage < stage) {
            return false;
        }
    }
    return true;
}
