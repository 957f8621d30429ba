/* Hugging Face's cache, and downloading into it from a server of the test's own. */
#include "server.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "published/repository.h"

#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static char root[] = "/tmp/nntui-repository-XXXXXX";
static Repository repository;
static Progress progress;
static Error error;

static Path inside(const char *name)
{
    return path_join(root, name);
}

static void write_text(const char *name, const char *text)
{
    assert_true(file_make_folders(path_folder(inside(name).text).text, &error));
    assert_true(file_write(inside(name).text, text, strlen(text), &error));
}

static int start(void **state)
{
    (void)state;
    assert_non_null(mkdtemp(root));
    setenv("HF_ENDPOINT", server_start(inside("log").text).text, 1);
    setenv("CURL_HOME", root, 1);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    server_stop();
    file_remove_tree(root);
    return 0;
}

static int start_afresh(void **state)
{
    (void)state;
    static const char *const variables[] = {"HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE",
                                            "HF_HUB_OFFLINE"};
    for (int i = 0; i < COUNT_OF(variables); i++) {
        unsetenv(variables[i]);
    }
    file_remove_tree(root);
    write_text("log", "");
    setenv("HF_HOME", inside("home").text, 1);
    progress = (Progress){0};
    return 0;
}

static int count_requests(const char *words)
{
    FILE *log = fopen(inside("log").text, "r");
    assert_non_null(log);
    int count = 0;
    for (Phrase line; fgets(line.text, sizeof line.text, log);) {
        count += strstr(line.text, words) != NULL;
    }
    fclose(log);
    return count;
}

static size_t count_files(const char *pattern)
{
    glob_t found;
    size_t count = glob(inside(pattern).text, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static bool fetch(const char *name)
{
    return repository_open(&repository, name, &progress, &error) &&
           repository_fetch_weights(&repository, &progress, &error);
}

static void expect_weights(const char *name, const char *file)
{
    if (!fetch(name)) {
        fail_msg("%s", error.text);
    }
    struct stat status;
    assert_int_equal(stat(path_join(repository.folder.text, file).text, &status), 0);
    assert_int_equal(status.st_size, SERVER_WEIGHT_BYTES);
}

static void expect_refusal(const char *name, const char *words)
{
    assert_false(fetch(name));
    if (!strstr(error.text, words)) {
        fail_msg("no '%s' in: %s", words, error.text);
    }
}

static void downloads_have_the_standard_layout(void **state)
{
    (void)state;
    expect_weights("hf:o/whole", "model.safetensors");
    bool is_present = true;
    assert_true(repository_fetch(&repository, "extra.json", &is_present, &progress, &error));
    assert_false(is_present);

    assert_string_equal(repository.commit, SERVER_COMMIT);
    assert_string_equal(repository.folder.text,
                        inside("home/hub/models--o--whole/snapshots/" SERVER_COMMIT).text);
    Path link = {""};
    assert_true(readlink(path_join(repository.folder.text, "config.json").text, link.text,
                         sizeof link.text) > 0);
    assert_string_equal(link.text, "../../blobs/config.json");
    assert_string_equal(file_find_line(inside("home/hub/models--o--whole/refs/main").text, "").text,
                        SERVER_COMMIT);
    assert_int_equal(count_files("home/hub/*/.no_exist/" SERVER_COMMIT "/extra.json"), 1);
    assert_int_equal(count_requests("hub GET " SERVER_COMMIT "/model.safetensors"), 1);

    int requests = count_requests("");
    expect_weights("hf:o/whole", "model.safetensors");
    expect_weights("hf:o/whole@" SERVER_COMMIT, "model.safetensors");
    assert_false(repository_fetch(&repository, "extra.json", NULL, &progress, &error));
    assert_string_equal(error.text, "o/whole has no extra.json");
    assert_int_equal(count_requests(""), requests);
}

static void weights_alone_need_no_config(void **state)
{
    (void)state;
    assert_true(repository_open_weights(&repository, "hf:o/whole", &progress, &error));
    assert_int_equal(count_files("home/hub/*whole/snapshots/" SERVER_COMMIT "/*.safetensors"), 1);
    assert_true(repository_open_weights(&repository, "hf:o/sharded", &progress, &error));
    assert_int_equal(count_files("home/hub/*sharded/snapshots/*/part-*"), 2);
    assert_int_equal(count_requests("config.json"), 0);

    int requests = count_requests("");
    assert_true(repository_open_weights(&repository, "hf:o/whole", &progress, &error));
    assert_true(repository_open_weights(&repository, "hf:o/sharded", &progress, &error));
    assert_int_equal(count_requests(""), requests);
    assert_false(repository_open_weights(&repository, "hf:o/pickled", &progress, &error));
    assert_non_null(strstr(error.text, "model.safetensors"));
}

static void shards_and_revisions_are_fetched(void **state)
{
    (void)state;
    expect_weights("hf:o/sharded@refs/pr/1", "part-1");
    expect_weights("hf:o/sharded@refs/pr/1", "part-2");
    assert_int_equal(count_requests("HEAD refs%2Fpr%2F1/config.json"), 1);
    assert_int_equal(count_requests("store GET"), 1); /* the two have the same contents */
}

static void what_others_cached_needs_no_network(void **state)
{
    (void)state;
    static const char *const files[] = {"config.json", "model.safetensors", "tokenizer.json",
                                        "tokenizer_config.json"};
    for (int i = 0; i < COUNT_OF(files); i++) {
        write_text(path_format("cache/huggingface/hub/models--o--whole/snapshots/%s/%s",
                               SERVER_COMMIT, files[i])
                       .text,
                   "");
    }
    write_text("cache/huggingface/hub/models--o--whole/refs/main", SERVER_COMMIT);
    setenv("HF_HUB_CACHE", inside("cache/huggingface/hub").text, 1);
    assert_true(fetch("hf:o/whole"));

    unsetenv("HF_HUB_CACHE");
    unsetenv("HF_HOME");
    setenv("XDG_CACHE_HOME", inside("cache").text, 1);
    assert_true(fetch("hf:o/whole"));
    bool is_present = true;
    assert_true(repository_fetch(&repository, "extra.json", &is_present, &progress, &error));
    assert_false(is_present);
    assert_int_equal(count_requests(""), 0);
}

static void offline_nothing_is_asked(void **state)
{
    (void)state;
    assert_true(repository_open(&repository, "hf:o/whole", &progress, &error));
    int requests = count_requests("");
    setenv("HF_HUB_OFFLINE", "YES", 1);
    expect_refusal("hf:o/whole", "model.safetensors of o/whole is not in the cache");
    expect_refusal("hf:o/sharded", "HF_HUB_OFFLINE");
    assert_int_equal(count_requests(""), requests);
}

static void what_cannot_be_had_is_named(void **state)
{
    (void)state;
    expect_refusal("hf:o/gated", "o/gated is gated");
    expect_refusal("hf:o/missing", "there is no repository o/missing");
    expect_refusal("hf:o/whole@nowhere", "no revision 'nowhere'");
    assert_int_equal(error.kind, ERROR_INPUT);
    assert_int_equal(count_files("home/*"), 0);
    expect_refusal("hf:o/pickled", "o/pickled has no weights as safetensors");
    assert_int_equal(count_files("home/hub/*/.no_exist"), 0);
    write_text("plain/config.json", SERVER_CONFIG);
    expect_refusal(inside("plain").text, "plain has no weights as safetensors");
}

static void no_name_becomes_a_path(void **state)
{
    (void)state;
    static const char *const names[] = {"hf:",      "hf:o/../x",   "hf:a/b/c",   "hf:o/whole@../x",
                                        "hf:o/a?b", "hf:o/whole@", "hf:o--whole"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        expect_refusal(names[i], "names no repository");
    }
    assert_int_equal(count_requests(""), 0);
    expect_refusal("hf:o/bad-tag", "no valid commit, tag and size");
    expect_refusal("hf:o/bad-commit", "no valid commit, tag and size");
    expect_refusal("hf:o/bad-index", "not a file's plain name");
}

static void wrong_contents_are_not_kept(void **state)
{
    (void)state;
    expect_refusal("hf:o/corrupt", "its published SHA-256");
    assert_int_equal(count_files("home/hub/*/blobs/*"), 1); /* config.json */
    expect_refusal("hf:o/endless", "more than the 1,000,000 bytes");
    assert_int_equal(count_files("home/hub/*/snapshots/*/model.safetensors"), 0);
}

static void passing_faults_are_overcome(void **state)
{
    (void)state;
    expect_weights("hf:o/cut", "model.safetensors");
    assert_int_equal(count_requests("store GET stored/model.safetensors from 500000"), 1);
    assert_true(repository_open(&repository, "hf:o/busy", &progress, &error));
    assert_in_range(count_requests("config.json"), 5, 6);
}

static bool is_halfway(const char *activity, double share)
{
    return text_equal(activity, "downloading model.safetensors") && share >= 0.4;
}

static bool cancel_halfway(void *listener, const char *activity, double share)
{
    (void)listener;
    return !is_halfway(activity, share);
}

static void a_cancelled_download_goes_on_next_time(void **state)
{
    (void)state;
    static const char *const names[] = {"hf:o/slow", "hf:o/rangeless"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        progress.report = cancel_halfway;
        assert_false(fetch(names[i]));
        assert_int_equal(error.kind, ERROR_CANCELLED);
        assert_int_equal(count_files("home/hub/*/blobs/*.incomplete"), 1);

        write_text("log.go", "");
        progress.report = NULL;
        expect_weights(names[i], "model.safetensors");
        assert_int_equal(count_requests("store GET stored/model.safetensors from"), i + 1);
    }
}

static bool release_when_waiting(void *listener, const char *activity, double share)
{
    (void)listener;
    (void)share;
    if (text_starts_with(activity, "waiting for another download of model")) {
        write_text("log.go", "");
    }
    return true;
}

static void two_processes_share_one_download(void **state)
{
    (void)state;
    progress.report = release_when_waiting;
    pid_t other = fork();
    if (other == 0) {
        _exit(!fetch("hf:o/slow"));
    }
    expect_weights("hf:o/slow", "model.safetensors");
    int status = 1;
    waitpid(other, &status, 0);
    assert_int_equal(status, 0);
    assert_int_equal(count_requests("store GET"), 1);
}

/* Neither on a command line nor on the other host, even where the user's curl would pass it on. */
static void the_token_goes_to_the_hub_alone(void **state)
{
    (void)state;
    char *old_path = memory_copy_text(text_or_empty(getenv("PATH")));
    Path script =
        path_format("#!/bin/sh\necho \"$@\" >>%s/log\nPATH=${PATH#*:} exec curl \"$@\"\n", root);
    write_text("bin/curl", script.text);
    chmod(inside("bin/curl").text, 0700);
    setenv("PATH", path_format("%s/bin:%s", root, old_path).text, 1);
    write_text(".curlrc", "location-trusted\nverbose\n");

    write_text("home/token", SERVER_TOKEN "\r\n");
    assert_true(repository_open(&repository, "hf:o/gated", &progress, &error));
    write_text("home/token", "stale");
    setenv("HF_TOKEN", SERVER_TOKEN, 1);
    expect_weights("hf:o/gated", "model.safetensors");
    setenv("PATH", old_path, 1);
    free(old_path);

    assert_int_equal(count_requests("--config"), 4);
    assert_int_equal(count_requests("hf_"), 0);
    assert_int_equal(count_requests("store "), 2);
    assert_int_equal(count_requests("hub "), 4);
    assert_int_equal(count_requests("with the token"), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(downloads_have_the_standard_layout, start_afresh),
        cmocka_unit_test_setup(weights_alone_need_no_config, start_afresh),
        cmocka_unit_test_setup(shards_and_revisions_are_fetched, start_afresh),
        cmocka_unit_test_setup(what_others_cached_needs_no_network, start_afresh),
        cmocka_unit_test_setup(offline_nothing_is_asked, start_afresh),
        cmocka_unit_test_setup(what_cannot_be_had_is_named, start_afresh),
        cmocka_unit_test_setup(no_name_becomes_a_path, start_afresh),
        cmocka_unit_test_setup(wrong_contents_are_not_kept, start_afresh),
        cmocka_unit_test_setup(passing_faults_are_overcome, start_afresh),
        cmocka_unit_test_setup(a_cancelled_download_goes_on_next_time, start_afresh),
        cmocka_unit_test_setup(two_processes_share_one_download, start_afresh),
        cmocka_unit_test_setup(the_token_goes_to_the_hub_alone, start_afresh),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
