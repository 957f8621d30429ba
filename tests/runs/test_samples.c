/* A language model's sample: what it is of, when it is written, and what it leaves alone. */
#include "tests/runs/remote.h"

#include "base/numbers.h"
#include "run/stored.h"
#include "train/sample_pace.h"

#include <string.h>

#define START "train writer.yaml --run-dir run --paused "

static Path tokenizers;

static void write_file(const char *path, const char *text, int times)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    for (int i = 0; i < times; i++) {
        fputs(text, file);
    }
    fclose(file);
}

static void write_job(void)
{
    write_file("writer.yaml",
               "layers: [{type: embedding, units: 8}, {type: dropout, rate: 0.1},\n"
               "  {type: rotary, heads: 1}, {type: linear, units: auto}]\n"
               "train: {context: 96, batch_size: 2, accumulate: 3, epochs: 1000000,\n"
               "  mode: deterministic, threads: 1, device: cpu}",
               1);
    write_file("book.txt", "Every line of this book says the same thing.\n", 100);
}

static pid_t start_watched(Channel *channel, const char *arguments)
{
    pid_t process = remote_start(arguments);
    remote_connect(channel);
    channel_send_request(channel, &(Request){.command = "watch"});
    return process;
}

static void stop(pid_t process, Channel *channel)
{
    remote_run("stop run", 0);
    channel_close(channel);
    assert_int_equal(remote_wait(process), 0);
}

/* Passes over those of other prompts. It is to be freed. */
static json_t *await_sample(Channel *channel, const char *prompt)
{
    json_t *sample = remote_await(channel, "sample");
    while (!text_equal(record_text(sample, "prompt"), prompt)) {
        json_decref(sample);
        sample = remote_await(channel, "sample");
    }
    return sample;
}

static void any_prompt_is_taken_up_and_no_weight_changes(void **state)
{
    (void)state;
    write_job();
    Channel channel;
    pid_t process = start_watched(&channel, START "book.txt --save-weights weights.safetensors");
    json_decref(await_sample(&channel, "Every line of this book"));

    assert_true(remote_ask(&channel, "paused=false"));
    const char *prompts[] = {"Ünïcödé 日本語 🙂", "two\nlines",
                             "a prompt that is a good deal longer than any number, and longer even "
                             "than all that this small model can see at once"};
    for (int i = 0; i < COUNT_OF(prompts); i++) {
        json_decref(remote_await(&channel, "step"));
        assert_true(remote_ask(&channel, path_format("sample_prompt=%s", prompts[i]).text));
        json_t *sample = await_sample(&channel, prompts[i]);
        assert_true(record_integer(sample, "step") > 0 && record_integer(sample, "tokens") > 0);
        assert_null(strpbrk(record_text(sample, "text"), "\033\r\a"));
        json_decref(sample);
    }
    assert_false(remote_ask(&channel, "rewind"));

    assert_true(remote_ask(&channel, "lr=0.01") && remote_ask(&channel, "sample_prompt=kept") &&
                remote_ask(&channel, "rewind"));
    json_decref(await_sample(&channel, "kept"));
    json_decref(remote_await(&channel, "step"));
    stop(process, &channel);
    remote_run("replay run --run-dir replay --save-weights replayed.safetensors", 0);
    assert_true(files_are_equal("weights.safetensors", "replayed.safetensors"));
}

static void expect_suggestion(const char *tokenizer, const char *line, const char *prompt,
                              bool is_chat)
{
    write_file("lines.jsonl", line, 10);
    file_remove_tree("run");
    Channel channel;
    pid_t process =
        start_watched(&channel, path_format(START "lines.jsonl --context 160 --tokenizer %s/%s",
                                            tokenizers.text, tokenizer)
                                    .text);
    json_t *sample = remote_await(&channel, "sample");
    assert_string_equal(record_text(sample, "prompt"), prompt);
    assert_int_equal(record_flag(sample, "chat"), is_chat);
    json_decref(sample);
    stop(process, &channel);
}

static void documents_suggest_their_own_prompt(void **state)
{
    (void)state;
    write_job();
    const char *chat = "{\"messages\": [{\"role\": \"system\", \"content\": \"Be brief.\"},"
                       "{\"role\": \"user\", \"content\": \"Why?\\nSay.\"},"
                       "{\"role\": \"assistant\", \"content\": \"Because.\"}]}\n";
    expect_suggestion("smollm2", chat, "Why?\nSay.", true);
    expect_suggestion("llama3", chat, "Why?\nSay.", true);
    expect_suggestion("smollm2", "{\"prompt\": \"2 + 2 =\", \"completion\": \" 4\"}\n",
                      "2 + 2 =", false);
    expect_suggestion("gpt2", "{\"text\": \"a日本語の文には空白がありません\"}\n",
                      "a日本語の文には", false);
}

/* Two huge steps leave finite weights whose products are not. */
static void a_failure_is_only_a_notice(void **state)
{
    (void)state;
    write_job();
    remote_run("train writer.yaml book.txt --steps 2 --accumulate 1 --lr 1e6 --weight-decay 1e6 "
               "--optimizer adamw --val-split 0 --run-dir run",
               0);
    assert_output_has("warning: no sample");
    assert_output_has("finished after");
}

static void keep_sample(void *kept, const Event *view)
{
    if (view->kind == EVENT_SAMPLE) {
        event_keep(kept, view);
    }
}

static void a_run_that_nobody_watched_keeps_a_last_one(void **state)
{
    (void)state;
    write_job();
    remote_run("train writer.yaml book.txt --run-dir run --steps 5 --sample-prompt Every", 0);
    Event *kept = NULL;
    views_read("run/views.json", keep_sample, &kept);
    assert_true(kept && kept->sample.step == 5 && kept->sample.tokens > 0);
    event_free(kept);
}

typedef struct {
    double step;
    double opening; /* of the first sample */
    double token;
} Costs;

/* Of a sample of up to 256 tokens. */
static double sample_seconds(SamplePace *pace, Costs costs, double allowed)
{
    double seconds = pace->spent == 0 ? costs.opening : 0;
    for (int tokens = 0; tokens < 256 && seconds + costs.token <= allowed; tokens++) {
        seconds += costs.token;
    }
    pace->least = costs.token;
    return seconds;
}

/* Returns how many samples there were. */
static int expect_under_two_percent(Costs costs, double length)
{
    SamplePace pace = {.least = costs.opening};
    int samples = 0;
    int steps = (int)(length / costs.step);
    for (int step = 0; step <= steps; step++) {
        double trained = step * costs.step;
        double allowed = step < steps ? pace_allow(&pace, trained, length - trained)
                                      : pace_allow_last(&pace, trained);
        if (allowed > 0) {
            pace_pay(&pace, trained, sample_seconds(&pace, costs, allowed));
            samples++;
        }
    }
    assert_true(pace.spent < 0.02 * length);
    return samples;
}

static void the_pace_keeps_any_run_under_two_percent(void **state)
{
    (void)state;
    const Costs models[] = {{0.03, 0.005, 0.0002}, {3, 0.2, 0.05}, {0.1, 4, 0.002}};
    for (int i = 0; i < COUNT_OF(models); i++) {
        for (int seconds = 15; seconds < 3600; seconds *= 2) {
            expect_under_two_percent(models[i], seconds);
        }
        assert_true(expect_under_two_percent(models[i], 3600) >= 5);
    }
}

int main(void)
{
    tokenizers = path_absolute("tests/text/files");
    const struct CMUnitTest tests[] = {
        REMOTE_TEST(any_prompt_is_taken_up_and_no_weight_changes),
        REMOTE_TEST(documents_suggest_their_own_prompt),
        REMOTE_TEST(a_failure_is_only_a_notice),
        REMOTE_TEST(a_run_that_nobody_watched_keeps_a_last_one),
        cmocka_unit_test(the_pace_keeps_any_run_under_two_percent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
