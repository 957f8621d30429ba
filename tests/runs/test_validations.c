/* Validations within an epoch, under steering and in a log that cannot keep them all. */
#include "tests/runs/remote.h"

#include "run/journal.h"

#include <string.h>

enum {
    VAL_STEPS = 7
};

static int64_t step_of(const Event *event)
{
    return event_scores(event)->step.value;
}

static void keep_standing(void *reader, const Event *event)
{
    EventList *standing = reader;
    const BranchPoint *from = event_branch_point(event);
    while (from && standing->count > 0 &&
           step_of(standing->items[standing->count - 1]) > from->step) {
        event_list_remove(standing, standing->count - 1);
    }
    if (event_scores(event)) {
        event_list_add(standing, event);
    }
}

static EventList standing_scores(const char *log)
{
    EventList standing = {0};
    journal_read(log, &(int64_t){0}, -1, keep_standing, &standing);
    return standing;
}

/* It leaves the run paused. */
static void train_a_little(Channel *channel)
{
    assert_true(remote_ask(channel, "paused=false"));
    json_decref(remote_await(channel, "validation"));
    json_decref(remote_await(channel, "validation"));
    assert_true(remote_ask(channel, "paused=true"));
}

static void watch(Channel *channel)
{
    remote_connect(channel);
    channel_send_request(channel, &(Request){.command = "watch"});
}

static void steer_through_everything(void)
{
    Channel channel;
    pid_t process = remote_start("train model.yaml --run-dir run --paused --batch-size 1000 "
                                 "--patience 1000000 --val-split 0.02");
    watch(&channel);
    assert_true(remote_ask(&channel, text_label("val_steps=%d", VAL_STEPS).text));
    train_a_little(&channel);
    remote_run("stop run", 0);
    channel_close(&channel);
    assert_int_equal(remote_wait(process), 0);

    process = remote_start("resume run");
    watch(&channel);
    assert_true(remote_ask(&channel, "val_steps=3"));
    train_a_little(&channel);
    assert_true(remote_ask(&channel, "rewind"));
    train_a_little(&channel);
    remote_kill(process);
    channel_close(&channel);

    process = remote_start("resume run");
    watch(&channel);
    train_a_little(&channel);
    remote_run("stop run", 0);
    channel_close(&channel);
    assert_int_equal(remote_wait(process), 0);
}

static void each_stands_once_and_the_replay_agrees(void **state)
{
    (void)state;
    const char *data = "{generator: quadratic, samples: 50000, shape: [12]}";
    Error error;
    assert_true(file_write("data.yaml", data, strlen(data), &error));
    steer_through_everything();
    remote_run("replay run --run-dir replay", 0);

    EventList found = standing_scores("run/events.jsonl");
    EventList replayed = standing_scores("replay/events.jsonl");
    assert_true(found.count >= 4);
    assert_int_equal(found.count, replayed.count);
    for (int i = 0; i < found.count; i++) {
        const EpochEvent *scores = event_scores(found.items[i]);
        assert_int_equal(scores->step.value, VAL_STEPS * (i + 1)); /* an epoch has 49 steps */
        assert_int_equal(found.items[i]->kind, replayed.items[i]->kind);
        assert_true(scores->val_loss.value == event_scores(replayed.items[i])->val_loss.value);
    }
    event_list_free(&found);
    event_list_free(&replayed);
}

static void a_flood_of_them_crowds_no_epoch_out_of_the_log(void **state)
{
    (void)state;
    enum {
        STEPS = 20000,
        STEPS_PER_EPOCH = 2000,
        STEPS_PER_SECOND = 1000
    };
    Journal journal;
    journal_open(&journal, "events.jsonl", 0);
    for (int step = 1; step <= STEPS; step++) {
        EpochEvent scores = {.step = some_integer(step)};
        Event event = step % STEPS_PER_EPOCH == 0 ? (Event){EVENT_EPOCH, .epoch = scores}
                                                  : (Event){EVENT_VALIDATION, .validation = scores};
        journal_add(&journal, &event, (double)step / STEPS_PER_SECOND);
    }
    journal_add(&journal, &(Event){.kind = EVENT_END}, (double)STEPS / STEPS_PER_SECOND);
    journal_close(&journal);

    EventList logged = standing_scores("events.jsonl");
    int epochs = 0;
    for (int i = 0; i < logged.count; i++) {
        epochs += logged.items[i]->kind == EVENT_EPOCH;
        assert_true(i == 0 || step_of(logged.items[i]) > step_of(logged.items[i - 1]));
    }
    assert_int_equal(epochs, STEPS / STEPS_PER_EPOCH);
    assert_true(logged.count < STEPS / 5);
    event_list_free(&logged);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REMOTE_TEST(each_stands_once_and_the_replay_agrees),
        REMOTE_TEST(a_flood_of_them_crowds_no_epoch_out_of_the_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
