#include "ranks/watch.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/status.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TICK_SECONDS 0.1
#define QUICK_TICK_SECONDS 0.005 /* while leaving */
#define LONGEST_TICK 0.2         /* the rest of a longer one was spent stopped */
#define LAST_NOTE_SECONDS 0.5

/* What a rank is given before the run is ended without it. */
#define RECORDING_SECONDS 60.0 /* rank 0, to write its log and status */
#define BRIEF_SECONDS 5.0      /* a rank that is likely to be stuck */
#define PARTING_SECONDS 30.0   /* the others, after a run that went well */
#define SPEAKING_SECONDS 1.0   /* the rank that tells of the loss of rank 0 */

typedef struct {
    Note incoming;
    Note outgoing;
    bool is_sending;
    bool is_finished; /* with sending */
} Post;

struct Watch {
    Transport *transport;
    pthread_t thread;

    /* The caller's doings, which the watchdog samples. */
    _Atomic Activity activity;
    atomic_uint turn;
    _Atomic int64_t calls;

    pthread_mutex_t lock; /* for the transport, and for all below */
    pthread_cond_t leaving;
    bool is_started;
    Roster roster;
    Post *posts; /* by rank */
    SignalEchoes echoes;
    unsigned sampled_turn;
    int leaver;      /* the peer that has left after the fewest calls, or -1 */
    double deadline; /* at which the watchdog ends the run */
    bool is_leaving;
};

static Note *own_note(const Watch *watch)
{
    return &watch->roster.entries[watch->roster.own].note;
}

static bool has_failed(const Watch *watch)
{
    return own_note(watch)->stage == STAGE_FAILED;
}

static bool leads(const Watch *watch)
{
    return watch->roster.own == 0;
}

/* ---- Notes ---- */

/* A broken lane shows in reading, which first gets what the peer had still to say. */
static void send_note(Watch *watch, int peer)
{
    Post *post = &watch->posts[peer];
    if (!post->is_sending) {
        memcpy(&post->outgoing, own_note(watch), sizeof(Note));
    }
    Parcel parcel = {peer, LANE_WATCH, OUTWARD, &post->outgoing, sizeof(Note)};
    Delivery delivery = watch->transport->move(watch->transport, parcel);
    post->is_sending = delivery == DELIVERY_PENDING;
    post->is_finished = delivery == DELIVERY_BROKEN ||
                        (delivery == DELIVERY_DONE && post->outgoing.stage >= STAGE_CLOSED);
}

/* Returns whether every peer has had the last note. */
static bool send_notes(Watch *watch)
{
    bool are_finished = true;
    for (int peer = (int)watch->roster.peers.begin; peer < watch->roster.peers.end; peer++) {
        if (!watch->posts[peer].is_finished) {
            send_note(watch, peer);
        }
        are_finished &= watch->posts[peer].is_finished;
    }
    return are_finished;
}

static void send_last_notes(Watch *watch)
{
    double deadline = clock_now() + LAST_NOTE_SECONDS;
    while (watch->is_started && !send_notes(watch) && clock_now() < deadline) {
        clock_sleep(QUICK_TICK_SECONDS);
    }
}

/* The others leave it to rank 0 to end the run, since a launcher kills all when one ends. */
static void record_failure(Watch *watch, const Passage *failure)
{
    if (!has_failed(watch)) {
        own_note(watch)->stage = STAGE_FAILED;
        own_note(watch)->failure = *failure;
        watch->deadline =
            watch->roster.now + RECORDING_SECONDS + (leads(watch) ? 0 : BRIEF_SECONDS);
        send_last_notes(watch);
    }
}

/* A reader that has stalled must not keep the run from ending. */
static void tell_of_failure(const Watch *watch)
{
    if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 0) > 0) {
        dprintf(STDERR_FILENO, "nntui: %s\n", own_note(watch)->failure.text);
    }
}

/* If rank 0 is lost, the last rank speaks for it: that one is the least likely to share its host.
 */
static void take_verdict(Watch *watch, Verdict verdict)
{
    if (verdict.rank < 0 || has_failed(watch)) {
        return;
    }
    record_failure(watch, &verdict.text);
    if (verdict.rank > 0) {
        return;
    }
    if (leads(watch)) {
        watch->deadline = watch->roster.now + BRIEF_SECONDS;
    } else if (watch->is_started && watch->roster.own == watch->transport->count - 1) {
        tell_of_failure(watch);
        watch->deadline = watch->roster.now;
    } else {
        watch->deadline = watch->roster.now + SPEAKING_SECONDS;
    }
}

static int64_t calls_of(const Watch *watch, int rank)
{
    return watch->roster.entries[rank].note.calls;
}

static void take_note(Watch *watch, int peer, const Note *note)
{
    Entry *entry = &watch->roster.entries[peer];
    signals_raise(&watch->echoes, &entry->note.signals, &note->signals, watch->roster.now);
    entry->note = *note;
    entry->heard_at = watch->roster.now;
    if (note->stage == STAGE_FAILED) {
        record_failure(watch, &note->failure);
    } else if (note->stage >= STAGE_LEFT &&
               (watch->leaver < 0 || note->calls < calls_of(watch, watch->leaver))) {
        watch->leaver = peer;
    }
}

static void read_notes_of(Watch *watch, int peer)
{
    Note *incoming = &watch->posts[peer].incoming;
    Parcel parcel = {peer, LANE_WATCH, INWARD, incoming, sizeof(Note)};
    while (!has_failed(watch) && watch->roster.entries[peer].note.stage < STAGE_CLOSED) {
        Delivery delivery = watch->transport->move(watch->transport, parcel);
        if (delivery == DELIVERY_PENDING) {
            return;
        }
        if (delivery == DELIVERY_DONE) {
            take_note(watch, peer, incoming);
        } else {
            take_verdict(watch, roster_blame(&watch->roster, peer, " has died"));
        }
    }
}

static void read_notes(Watch *watch)
{
    for (int peer = (int)watch->roster.peers.begin; peer < watch->roster.peers.end; peer++) {
        read_notes_of(watch, peer);
    }
}

/* ---- The thread ---- */

static void sample_caller(Watch *watch, double elapsed)
{
    Note *note = own_note(watch);
    unsigned turn = watch->turn;
    note->activity = watch->activity;
    note->seconds = turn == watch->sampled_turn ? note->seconds + elapsed : 0;
    note->calls = watch->calls;
    watch->sampled_turn = turn;
    if (!leads(watch)) {
        signals_take(&note->signals);
    }
}

/* Rank 0 closes once all have left, and each of the others in answer. */
static void advance_stage(Watch *watch)
{
    if (watch->is_leaving) {
        Stage awaited = leads(watch) ? STAGE_LEFT : STAGE_CLOSED;
        own_note(watch)->stage =
            roster_peers_have_reached(&watch->roster, awaited) ? STAGE_CLOSED : STAGE_LEFT;
    }
}

/* Returns whether all have parted. */
static bool do_round(Watch *watch, double elapsed)
{
    sample_caller(watch, elapsed);
    read_notes(watch);
    take_verdict(watch, roster_judge(&watch->roster));
    if (has_failed(watch)) {
        return false;
    }
    advance_stage(watch);
    return send_notes(watch) && roster_peers_have_reached(&watch->roster, STAGE_CLOSED);
}

/* Returns the time that has passed with this process running. */
static double sleep_for_tick(Watch *watch)
{
    double started = clock_now();
    double end = started + (watch->is_leaving ? QUICK_TICK_SECONDS : TICK_SECONDS);
    struct timespec until = {(time_t)end, (long)((end - floor(end)) * 1e9)};
    pthread_cond_timedwait(&watch->leaving, &watch->lock, &until);
    return fmin(clock_now() - started, LONGEST_TICK);
}

/* The alarm ends a process in which MPI waits for a rank that will never come. */
static void abort_transport(Transport *transport, int status)
{
    alarm((unsigned)PARTING_SECONDS);
    transport->abort(transport, status);
    alarm(0);
}

static void close_transport(Transport *transport)
{
    alarm((unsigned)PARTING_SECONDS);
    transport->close(transport);
    alarm(0);
}

static void end_process(Watch *watch)
{
    if (leads(watch)) {
        tell_of_failure(watch);
    }
    abort_transport(watch->transport, STATUS_FAILED);
    _exit(STATUS_FAILED);
}

static bool is_overdue(const Watch *watch)
{
    bool is_orphan = has_failed(watch) && watch->deadline > watch->roster.now + SPEAKING_SECONDS &&
                     roster_sees_gone(&watch->roster, 0);
    return is_orphan || watch->roster.now >= watch->deadline;
}

/* Returns, on rank 0, when it has left and there is nothing more to wait for; on the others, when
 * all have parted. */
static void *keep_watch(void *argument)
{
    Watch *watch = argument;
    pthread_mutex_lock(&watch->lock);
    for (double elapsed = 0; has_failed(watch) || !do_round(watch, elapsed);) {
        if (leads(watch) && watch->is_leaving && (has_failed(watch) || is_overdue(watch))) {
            record_failure(watch, &(Passage){"rank 0 has left the run"});
            break;
        }
        if (is_overdue(watch)) {
            end_process(watch);
        }
        elapsed = sleep_for_tick(watch);
        watch->roster.now += elapsed;
    }
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

/* ---- The caller's side ---- */

Watch *watch_new(Transport *transport)
{
    Watch *watch = NEW(Watch);
    watch->transport = transport;
    watch->roster = roster_new(transport->own, transport->count, transport_peers(transport));
    watch->posts = memory_new((size_t)watch->roster.peers.end, sizeof(Post));
    watch->leaver = -1;
    watch->deadline = INFINITY;

    pthread_mutex_init(&watch->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&watch->leaving, &attributes);
    pthread_condattr_destroy(&attributes);
    return watch;
}

bool watch_start(Watch *watch, const Member *members, Error *error)
{
    roster_introduce(&watch->roster, members);
    watch->is_started = true;

    /* The thread must take none of these, even if the caller blocks them only later. */
    sigset_t held = signals_of_followers();
    sigset_t before;
    pthread_sigmask(SIG_BLOCK, &held, &before);
    int failure = pthread_create(&watch->thread, NULL, keep_watch, watch);
    if (leads(watch)) {
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    return !failure || error_failed(error, "cannot start a thread: %s", strerror(failure));
}

void watch_discard(Watch *watch)
{
    pthread_cond_destroy(&watch->leaving);
    pthread_mutex_destroy(&watch->lock);
    roster_free(&watch->roster);
    free(watch->posts);
    free(watch);
}

void watch_leave(Watch *watch, int status)
{
    pthread_mutex_lock(&watch->lock);
    watch->is_leaving = true;
    if (leads(watch)) {
        watch->deadline =
            watch->roster.now + (status == STATUS_DONE ? PARTING_SECONDS : BRIEF_SECONDS);
    }
    pthread_cond_signal(&watch->leaving);
    pthread_mutex_unlock(&watch->lock);

    pthread_join(watch->thread, NULL);
    if (has_failed(watch)) {
        abort_transport(watch->transport, status);
    } else {
        close_transport(watch->transport);
    }
    watch_discard(watch);
}

void watch_set_timeout(Watch *watch, double seconds)
{
    pthread_mutex_lock(&watch->lock);
    watch->roster.timeout = seconds;
    watch->turn++;
    pthread_mutex_unlock(&watch->lock);
}

static bool hold_for_call(Watch *watch, int64_t call, Error *error)
{
    pthread_mutex_lock(&watch->lock);
    bool lacks_peer = watch->leaver >= 0 && call > calls_of(watch, watch->leaver);
    if (lacks_peer && leads(watch)) {
        take_verdict(watch, roster_blame(&watch->roster, watch->leaver, " has left the run"));
    }
    if (has_failed(watch)) {
        error_set(error, ERROR_FAILED, "%s", own_note(watch)->failure.text);
    } else if (lacks_peer) {
        error_set(error, ERROR_CANCELLED, "rank 0 has left the run");
    } else {
        return true;
    }
    pthread_mutex_unlock(&watch->lock);
    return false;
}

bool watch_hold(Watch *watch, Error *error)
{
    return hold_for_call(watch, watch->calls, error);
}

void watch_release(Watch *watch)
{
    pthread_mutex_unlock(&watch->lock);
}

bool watch_check(Watch *watch, Error *error)
{
    bool is_well = hold_for_call(watch, watch->calls + 1, error);
    if (is_well) {
        watch_release(watch);
    }
    return is_well;
}

void watch_set_activity(Watch *watch, Activity activity)
{
    watch->turn++;
    watch->activity = activity;
}

void watch_begin_call(Watch *watch, Activity activity)
{
    watch->calls++;
    watch_set_activity(watch, activity);
}

bool watch_fail(Watch *watch, int rank, const char *what, Error *error)
{
    pthread_mutex_lock(&watch->lock);
    if (watch->is_started) {
        read_notes(watch);
    }
    Verdict verdict = roster_blame(&watch->roster, rank, "%s", what);
    if (rank == watch->roster.own) {
        record_failure(watch, &verdict.text);
    } else {
        take_verdict(watch, verdict);
    }
    error_set(error, ERROR_FAILED, "%s", own_note(watch)->failure.text);
    pthread_mutex_unlock(&watch->lock);
    return false;
}
