#include "base/transfer.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* curl's exit statuses. */
enum {
    CURL_CANNOT_CONNECT = 7,
    CURL_HTTP2_FAULT = 16,
    CURL_CUT_SHORT = 18,
    CURL_REFUSED = 22,
    CURL_TIMED_OUT = 28,
    CURL_CANNOT_RESUME = 33,
    CURL_HANDSHAKE_FAILED = 35,
    CURL_NO_REPLY = 52,
    CURL_CANNOT_SEND = 55,
    CURL_CANNOT_RECEIVE = 56,
    CURL_HTTP2_STREAM_FAULT = 92,
    CURL_WAS_KILLED = -1,
};

enum {
    HTTP_TIMED_OUT = 408,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_FIRST_SERVER_FAULT = 500,
    HEADERS_DESCRIPTOR = 3, /* curl's */
    LONGEST_HEADERS = 1 << 20,
    TICK_MILLISECONDS = 100,
    NO_FILE = -1,
};

#define FIRST_PAUSE_SECONDS 0.2
#define PAUSE_GROWTH 5

/* The state of a transfer over all of its attempts. */
typedef struct {
    const Transfer *transfer;
    int file;         /* NO_FILE when asking */
    int64_t received; /* that the file holds */
    int64_t expected; /* or 0 */

    /* Of the latest attempt. */
    int outcome; /* curl's */
    Reply reply;
    Phrase complaint;
} Course;

/* curl's streams. The body comes through a pipe, so that curl does not outlive us. */
typedef struct {
    int options;
    int body[2];
    int messages;
    int headers;
} Streams;

static char *read_stream(int descriptor)
{
    size_t size = (size_t)clamped(lseek(descriptor, 0, SEEK_END), 0, LONGEST_HEADERS);
    char *text = memory_new(size + 1, 1);
    text[larger(0, pread(descriptor, text, size, 0))] = '\0';
    return text;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static const char *final_response(const Reply *reply)
{
    const char *response = "";
    for (const char *line = text_or_empty(reply->headers); *line; line = next_line(line)) {
        response = text_starts_with(line, "HTTP/") ? line : response;
    }
    return response;
}

static Phrase find_header(const char *headers, const char *name)
{
    Phrase value = {""};
    size_t size = strlen(name);
    for (const char *line = headers; *line && !*value.text; line = next_line(line)) {
        if (strncasecmp(line, name, size) == 0 && line[size] == ':') {
            const char *begin = line + size + 1 + strspn(line + size + 1, " \t");
            TEXT_FORMAT(value.text, "%.*s", (int)strcspn(begin, "\r\n"), begin);
        }
    }
    return value;
}

Phrase reply_first(const Reply *reply, const char *name)
{
    return find_header(text_or_empty(reply->headers), name);
}

Phrase reply_final(const Reply *reply, const char *name)
{
    return find_header(final_response(reply), name);
}

void reply_free(Reply *reply)
{
    free(reply->headers);
    *reply = (Reply){0};
}

static void read_reply(Reply *reply, int headers)
{
    reply_free(reply);
    reply->headers = read_stream(headers);
    const char *response = final_response(reply);
    reply->status = (int)strtol(response + strcspn(response, " "), NULL, 10);
}

/* One line of a configuration file of curl's. */
static void write_option(FILE *stream, const char *name, const char *prefix, const char *value)
{
    fprintf(stream, "%s = \"%s", name, prefix);
    for (; *value; value++) {
        fputs(*value == '"' || *value == '\\' ? "\\" : "", stream);
        fputc(*value == '\n' || *value == '\r' ? ' ' : *value, stream);
    }
    fputs("\"\n", stream);
}

static bool write_options(const Course *course, int descriptor)
{
    FILE *stream = fdopen(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "w");
    if (!stream) {
        return false;
    }
    write_option(stream, "url", "", course->transfer->address);
    if (course->transfer->token) {
        write_option(stream, "header", "Authorization: Bearer ", course->transfer->token);
    }
    if (course->received > 0) {
        fprintf(stream, "continue-at = %lld\n", (long long)course->received);
    }
    return fclose(stream) == 0 && lseek(descriptor, 0, SEEK_SET) == 0;
}

static bool open_streams(Streams *streams, const Course *course, Error *error)
{
    *streams = (Streams){.options = memfd_create("options", MFD_CLOEXEC),
                         .body = {NO_FILE, NO_FILE},
                         .messages = memfd_create("messages", MFD_CLOEXEC),
                         .headers = memfd_create("headers", MFD_CLOEXEC)};
    return (streams->options >= 0 && streams->messages >= 0 && streams->headers >= 0 &&
            pipe2(streams->body, O_CLOEXEC) == 0 && write_options(course, streams->options)) ||
           error_failed(error, "cannot prepare for curl: %m");
}

static void close_streams(const Streams *streams)
{
    int all[] = {streams->options, streams->body[0], streams->body[1], streams->messages,
                 streams->headers};
    for (int i = 0; i < COUNT_OF(all); i++) {
        if (all[i] >= 0) {
            close(all[i]);
        }
    }
}

static bool spawn(const char *const *words, const Streams *streams, pid_t *child, Error *error)
{
    /* The caller may hold signals back, so as to clean up; curl must still hear Ctrl-C. */
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, streams->options, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, streams->body[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, streams->messages, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, streams->headers, HEADERS_DESCRIPTOR);

    int trouble =
        posix_spawnp(child, words[0], &actions, &attributes, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return trouble == 0 || error_failed(error, "downloading needs curl, which cannot be run: %s",
                                        strerror(trouble));
}

/* The options are all in curl 7.61, which RHEL 8 has. */
static bool start_curl(const Course *course, const Streams *streams, pid_t *child, Error *error)
{
    const Transfer *transfer = course->transfer;
    Label seconds = text_label("%d", transfer->stall_seconds);
    Label headers = text_label("/dev/fd/%d", HEADERS_DESCRIPTOR);
    bool stays_private = transfer->token && text_starts_with(transfer->address, "https:");
    /* clang-format off */
    const char *words[] = {
        "curl", "--config", "-", "--globoff", "--silent", "--show-error", "--retry", "0",
        "--no-location-trusted", "--location", "--proto", stays_private ? "=https" : "=http,https",
        "--connect-timeout", seconds.text, "--speed-limit", "1", "--speed-time", seconds.text,
        "--suppress-connect-headers", "--dump-header", headers.text,
        course->file == NO_FILE ? "--head" : "--fail", NULL};
    /* clang-format on */
    return spawn(words, streams, child, error);
}

static bool report(const Course *course, Error *error)
{
    double share = course->expected > 0 ? (double)course->received / (double)course->expected : 0;
    return progress_report(course->transfer->progress, course->transfer->activity, fmin(share, 1),
                           error);
}

static bool keep(Course *course, const char *bytes, ssize_t count, Error *error)
{
    int64_t limit = course->transfer->size;
    if (limit > 0 && course->received + count > limit) {
        return error_failed(error, "the server sent more than the %s bytes that it announced",
                            text_count(limit).text);
    }
    for (ssize_t done = 0, written = 0; done < count; done += written) {
        written = pwrite(course->file, bytes + done, (size_t)(count - done), course->received);
        if (written < 0) {
            return error_failed(error, "cannot write it: %m");
        }
        course->received += written;
    }
    return true;
}

static void learn_size(Course *course, const Streams *streams)
{
    int64_t length = 0;
    read_reply(&course->reply, streams->headers);
    if (course->transfer->size == 0 &&
        text_to_integer(reply_final(&course->reply, "Content-Length").text, &length)) {
        course->expected = course->received + clamped(length, 0, INT64_MAX / 2);
    }
}

/* Until curl closes its output. */
static bool receive(Course *course, const Streams *streams, Error *error)
{
    char bytes[64 << 10];
    struct pollfd body = {.fd = streams->body[0], .events = POLLIN};
    for (int64_t begin = course->received; report(course, error);) {
        if (poll(&body, 1, TICK_MILLISECONDS) <= 0) {
            continue;
        }
        ssize_t count = read(body.fd, bytes, sizeof bytes);
        if (count <= 0) {
            return count == 0 || error_failed(error, "cannot read from curl: %m");
        }
        if (course->file != NO_FILE && course->received == begin) {
            learn_size(course, streams);
        }
        if (course->file != NO_FILE && !keep(course, bytes, count, error)) {
            return false;
        }
    }
    return false;
}

/* Only the line of an error is kept: under a user's `verbose`, the others would show the token. */
static Phrase read_complaint(int messages)
{
    Phrase complaint = {"curl was stopped"};
    char *text = read_stream(messages);
    for (const char *line = text; *line; line = next_line(line)) {
        if (text_starts_with(line, "curl: (")) {
            TEXT_FORMAT(complaint.text, "%.*s", (int)strcspn(line, "\n"), line);
        }
    }
    free(text);
    return complaint;
}

static bool attend(Course *course, Streams *streams, pid_t child, Error *error)
{
    close(streams->body[1]);
    streams->body[1] = NO_FILE;
    bool is_received = receive(course, streams, error);
    if (!is_received) {
        kill(child, SIGKILL);
    }
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child) {
        return error_failed(error, "cannot wait for curl: %m");
    }
    course->outcome = WIFEXITED(status) ? WEXITSTATUS(status) : CURL_WAS_KILLED;
    course->complaint = read_complaint(streams->messages);
    read_reply(&course->reply, streams->headers);
    return is_received;
}

/* Fails only where another attempt would be of no use. */
static bool attempt(Course *course, Error *error)
{
    Streams streams;
    pid_t child = 0;
    bool is_made = open_streams(&streams, course, error) &&
                   start_curl(course, &streams, &child, error) &&
                   attend(course, &streams, child, error);
    close_streams(&streams);
    return is_made;
}

static bool fault_may_pass(const Course *course)
{
    int status = course->reply.status;
    switch (course->outcome) {
    case 0:
    case CURL_REFUSED:
        return status == HTTP_TIMED_OUT || status == HTTP_TOO_MANY_REQUESTS ||
               status >= HTTP_FIRST_SERVER_FAULT;
    case CURL_CANNOT_CONNECT:
    case CURL_HTTP2_FAULT:
    case CURL_CUT_SHORT:
    case CURL_TIMED_OUT:
    case CURL_HANDSHAKE_FAILED:
    case CURL_NO_REPLY:
    case CURL_CANNOT_SEND:
    case CURL_CANNOT_RECEIVE:
    case CURL_HTTP2_STREAM_FAULT:
        return true;
    default:
        return false;
    }
}

static bool wait_to_retry(const Course *course, int failures, Error *error)
{
    double end = clock_now() + FIRST_PAUSE_SECONDS * pow(PAUSE_GROWTH, failures);
    while (clock_now() < end) {
        poll(NULL, 0, TICK_MILLISECONDS);
        sigset_t pending;
        sigpending(&pending);
        if (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
            sigismember(&pending, SIGHUP)) {
            return error_failed(error, "%s", course->complaint.text);
        }
        if (!report(course, error)) {
            return false;
        }
    }
    return true;
}

static bool start_over(Course *course, Error *error)
{
    course->received = 0;
    return course->file == NO_FILE || ftruncate(course->file, 0) == 0 ||
           error_failed(error, "cannot write it: %m");
}

/* Only attempts that bring nothing lasting count against the retries. */
static bool persist(Course *course, Error *error)
{
    bool resumes = course->transfer->resumes;
    for (int failures = 0;;) {
        int64_t before = course->received;
        if (!attempt(course, error)) {
            return false;
        }
        bool cannot_resume = resumes && course->outcome == CURL_CANNOT_RESUME;
        failures = resumes && course->received > before ? 0 : failures;
        if (cannot_resume) {
            resumes = false;
        } else if (!fault_may_pass(course) || failures >= course->transfer->retries) {
            break;
        } else if (!wait_to_retry(course, failures++, error)) {
            return false;
        }
        if (!resumes && !start_over(course, error)) {
            return false;
        }
    }
    return course->outcome == 0 ||
           error_failed(error, "%s",
                        course->outcome == CURL_TIMED_OUT ? "the server stopped answering"
                                                          : course->complaint.text);
}

bool transfer_ask(const Transfer *transfer, Reply *reply, Error *error)
{
    Course course = {.transfer = transfer, .file = NO_FILE};
    bool is_answered = persist(&course, error);
    *reply = course.reply;
    return is_answered;
}

bool transfer_download(const Transfer *transfer, const char *path, Error *error)
{
    Course course = {.transfer = transfer,
                     .file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666),
                     .expected = transfer->size};
    if (course.file < 0) {
        return error_failed(error, "cannot write %s: %m", path);
    }
    course.received = lseek(course.file, 0, SEEK_END);
    bool is_of_use = transfer->resumes && course.received <= transfer->size;
    bool is_whole = is_of_use && transfer->size > 0 && course.received == transfer->size;
    bool is_done =
        is_whole || ((is_of_use || start_over(&course, error)) && persist(&course, error));
    reply_free(&course.reply);
    return close(course.file) == 0 ? is_done : error_failed(error, "cannot write %s: %m", path);
}
