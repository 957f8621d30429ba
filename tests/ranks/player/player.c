/* Usage: player spawn|join COUNT SCENE [RANK]
 *
 * Plays a scene on the ranks, for test_transport.sh. RANK is the one that misbehaves. Each rank
 * leaves its process number in pid.N, and how its calls failed in failure.N. */
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/status.h"
#include "ranks/ranks.h"
#include "ranks/signals.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

#define SHORT_TIMEOUT 1.5

typedef struct {
    Ranks *ranks;
    int own;
    int count;
    bool misbehaves;
    Error *error;
} Player;

static void write_file(const char *name, int rank, const char *text)
{
    FILE *stream = fopen(text_label("%s.%d", name, rank).text, "we");
    fprintf(stream, "%s\n", text);
    fclose(stream);
}

static float value_of(int rank, int64_t index)
{
    return (float)((rank + 1) * (index % 1021));
}

static float *new_values(int rank, int64_t count)
{
    float *values = memory_new((size_t)count, sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        values[i] = value_of(rank, i);
    }
    return values;
}

static bool expect_values(const Player *player, const float *values, int64_t count, int rank)
{
    for (int64_t i = 0; i < count; i++) {
        if (values[i] != value_of(rank, i)) {
            return error_failed(player->error, "value %lld is %g", (long long)i, values[i]);
        }
    }
    return true;
}

static bool broadcast(const Player *player, int64_t count)
{
    float *values = new_values(player->own, count);
    bool is_right = ranks_broadcast(player->ranks, values, count * sizeof(float), player->error) &&
                    expect_values(player, values, count, 0);
    free(values);
    return is_right;
}

static bool gather(const Player *player, int64_t count)
{
    float *own = new_values(player->own, count);
    float *all = memory_new((size_t)(count * player->count), sizeof *all);
    bool is_right = ranks_gather(player->ranks, own, count * sizeof(float), all, player->error);
    for (int rank = 0; is_right && rank < player->count; rank++) {
        is_right = expect_values(player, all + rank * count, count, rank);
    }
    free(own);
    free(all);
    return is_right;
}

static bool sum(const Player *player, int buckets, int64_t length)
{
    float *values = new_values(player->own, buckets * length);
    bool is_right = true;
    for (int i = 0; is_right && i < buckets; i++) {
        is_right = ranks_start_sum(player->ranks, values + i * length, length, player->error);
        ranks_advance_sums(player->ranks);
    }
    int factor = player->count * (player->count + 1) / 2;
    is_right = is_right && ranks_finish_sums(player->ranks, player->error) &&
               expect_values(player, values, buckets * length, factor - 1);
    free(values);
    return is_right;
}

static bool step(const Player *player)
{
    return broadcast(player, 16) && sum(player, 2, 1000);
}

/* Sizes beyond one piece, and more sums than may be under way. Rank 0 leaves straight after its
 * last broadcasts, which must still arrive. */
static bool play_numbers(const Player *player)
{
    const RankPlace *place = ranks_place(player->ranks, player->own);
    write_file(
        "place", player->own,
        text_label("%d of %d on %s", place->local_rank, place->local_count, place->host).text);
    bool is_right = broadcast(player, 700001) && gather(player, 300001) && step(player) &&
                    sum(player, 1, 4200001) && sum(player, 300, 3);
    for (int i = 0; is_right && i < 100; i++) {
        is_right = broadcast(player, 1 + i);
    }
    return is_right;
}

static bool step_until_failure(const Player *player)
{
    while (step(player)) {
        clock_sleep(0.002);
    }
    return false;
}

static bool play_hang(const Player *player)
{
    bool is_ordered = broadcast(player, 1);
    while (player->misbehaves) {
        pause();
    }
    return is_ordered && sum(player, 1, 1000);
}

/* As a back end does, while one rank never comes. */
static bool play_own_wait(const Player *player)
{
    while (player->misbehaves) {
        pause();
    }
    ranks_begin_wait(player->ranks);
    while (ranks_are_well(player->ranks, player->error)) {
        clock_sleep(0.01);
    }
    ranks_end_wait(player->ranks);
    return false;
}

/* They meet first, or a slow one might be ended before it has left its number. */
static bool play_give_up(const Player *player)
{
    char *marks = memory_new((size_t)player->count, 1);
    bool have_met = ranks_gather(player->ranks, "", 1, marks, player->error);
    free(marks);
    if (!have_met) {
        return false;
    }
    if (player->misbehaves) {
        error_set(player->error, ERROR_MEMORY, "there is no room");
        ranks_give_up(player->ranks, player->error);
    }
    return step_until_failure(player);
}

static bool play_leave(const Player *player)
{
    return player->misbehaves || broadcast(player, 700001);
}

/* Rank 0 keeps the others waiting for longer than the timeout, and they note the CPU time used. */
static bool play_pause(const Player *player)
{
    double used = clock_processor_time();
    if (player->own == 0) {
        clock_sleep(SHORT_TIMEOUT + 0.5);
    }
    bool is_right = step(player);
    write_file("used", player->own, text_label("%f", clock_processor_time() - used).text);
    return is_right;
}

/* Rank 0 counts its broadcasts in a file, while one rank takes none. */
static bool play_run_ahead(const Player *player)
{
    if (player->misbehaves) {
        clock_sleep(0.3);
        return true;
    }
    int sent = 0;
    while (sent < 100000 && broadcast(player, 16)) {
        sent++;
    }
    write_file("sent", player->own, text_label("%d", sent).text);
    return false;
}

/* Rank 0 prints the signals that it gets, up to SIGTERM. */
static bool play_signals(const Player *player)
{
    sigset_t held = signals_of_followers();
    for (int number = 0; player->own == 0 && number != SIGTERM;) {
        sigwait(&held, &number);
        printf("%d\n", number);
        fflush(stdout);
    }
    return step(player);
}

/* Starts this program again, which must find itself alone. */
static bool play_child(const Player *player)
{
    Path command = path_format("'%s' join 1 alone", path_absolute("/proc/self/exe").text);
    return system(command.text) == 0 || error_failed(player->error, "the child was not alone");
}

static const struct {
    const char *name;
    bool (*play)(const Player *player);
    double timeout;
} scenes[] = {
    {"numbers", play_numbers, INFINITY},
    {"steps", step_until_failure, SHORT_TIMEOUT},
    {"patient-steps", step_until_failure, INFINITY},
    {"hang", play_hang, SHORT_TIMEOUT},
    {"own-wait", play_own_wait, SHORT_TIMEOUT},
    {"give-up", play_give_up, INFINITY},
    {"leave", play_leave, INFINITY},
    {"pause", play_pause, SHORT_TIMEOUT},
    {"run-ahead", play_run_ahead, INFINITY},
    {"signals", play_signals, INFINITY},
    {"child", play_child, INFINITY},
};

static bool play(const Player *player, const char *name)
{
    for (int i = 0; i < COUNT_OF(scenes); i++) {
        if (text_equal(scenes[i].name, name)) {
            ranks_set_timeout(player->ranks, scenes[i].timeout);
            write_file("pid", player->own, text_label("%d", getpid()).text);
            return scenes[i].play(player);
        }
    }
    return error_input(player->error, "there is no scene '%s'", name);
}

static int conclude(const Player *player, bool succeeded)
{
    const Error *error = player->error;
    if (succeeded) {
        return STATUS_DONE;
    }
    write_file("failure", player->own, error->text);
    if (player->own == 0) {
        fprintf(stderr, "%s\n", error->text);
    }
    return error->kind == ERROR_CANCELLED ? STATUS_DONE : status_for(error);
}

/* From a thread that then ends, which the children must outlive. */
static void *spawn(void *argument)
{
    Player *player = argument;
    player->ranks = ranks_spawn(player->count, player->error);
    return NULL;
}

static bool join(Player *player, bool spawns)
{
    if (!ranks_join(&player->ranks, player->error)) {
        return false;
    }
    if (!player->ranks && spawns) {
        pthread_t thread;
        pthread_create(&thread, NULL, spawn, player);
        pthread_join(thread, NULL);
        return player->ranks != NULL;
    }
    return ranks_count(player->ranks) == player->count ||
           error_failed(player->error, "there are %d ranks", ranks_count(player->ranks));
}

int main(int argc, char **argv)
{
    sigset_t held = signals_of_followers();
    sigprocmask(SIG_BLOCK, &held, NULL);

    Error error;
    Player player = {.count = (int)strtol(argv[2], NULL, 10), .error = &error};
    if (!join(&player, text_equal(argv[1], "spawn"))) {
        fprintf(stderr, "%s\n", error.text);
        return status_for(&error);
    }
    player.own = ranks_own(player.ranks);
    player.misbehaves = argc > 4 && strtol(argv[4], NULL, 10) == player.own;
    int status = conclude(&player, !player.ranks || play(&player, argv[3]));
    ranks_leave(player.ranks, status);
    return status;
}
