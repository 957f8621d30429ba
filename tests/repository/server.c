#include "server.h"

#include "base/clock.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define WEIGHT_HASH "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"
#define ESCAPE "../../../escaped"
#define STORE_HOST "127.0.0.2"

static pid_t server;
static Path log_path;
static int store_port;

typedef struct {
    int client;
    bool is_head;
    bool has_token;
    long from;
    char name[64];
    char revision[64];
    char file[64];
} Request;

static bool is_for(const Request *request, const char *name)
{
    return text_equal(request->name, name);
}

static void refuse(const Request *request, int status, const char *code)
{
    dprintf(request->client, "HTTP/1.0 %d No\r\nX-Error-Code: %s\r\n\r\n", status, code);
}

static void send_small(const Request *request, const char *text)
{
    dprintf(
        request->client,
        "HTTP/1.0 200 OK\r\nx-repo-commit: %s\r\netag: W/\"%s\"\r\ncontent-length: %zu\r\n\r\n%s",
        is_for(request, "bad-commit") ? ESCAPE : SERVER_COMMIT,
        is_for(request, "bad-tag") ? ESCAPE : request->file, strlen(text),
        request->is_head ? "" : text);
}

static void redirect(const Request *request)
{
    dprintf(request->client,
            "HTTP/1.0 302 Found\r\nX-Repo-Commit: " SERVER_COMMIT "\r\nX-Linked-Size: %d\r\n"
            "X-Linked-Etag: \"" WEIGHT_HASH "\"\r\nContent-Length: 0\r\n"
            "Location: http://" STORE_HOST ":%d/o/%s/resolve/stored/%s\r\n\r\n",
            SERVER_WEIGHT_BYTES, store_port, request->name, request->file);
}

static void send_file(const Request *request)
{
    bool is_sharded = is_for(request, "sharded") || is_for(request, "bad-index");
    if (text_equal(request->file, "config.json")) {
        send_small(request, SERVER_CONFIG);
    } else if (is_sharded && text_equal(request->file, "model.safetensors.index.json")) {
        send_small(request, is_for(request, "bad-index")
                                ? "{\"weight_map\": {\"a\": \"" ESCAPE "\"}}"
                                : "{\"weight_map\": {\"a\": \"part-1\", \"b\": \"part-2\"}}");
    } else if (text_starts_with(request->file, "part-") ||
               (text_equal(request->file, "model.safetensors") && !is_sharded &&
                !is_for(request, "pickled"))) {
        redirect(request);
    } else {
        refuse(request, 404, is_for(request, "pickled") ? "" : "EntryNotFound");
    }
}

static void answer_as_hub(const Request *request, bool is_odd)
{
    if (is_for(request, "missing")) {
        refuse(request, 401, "RepoNotFound");
    } else if (is_for(request, "gated") && !request->has_token) {
        refuse(request, 401, "GatedRepo");
    } else if (is_for(request, "busy") && is_odd) {
        refuse(request, 503, "");
    } else if (text_equal(request->revision, "nowhere")) {
        refuse(request, 404, "RevisionNotFound");
    } else {
        send_file(request);
    }
}

static void answer_as_store(const Request *request)
{
    static char bytes[SERVER_WEIGHT_BYTES];
    memset(bytes, is_for(request, "corrupt") ? 'b' : 'a', sizeof bytes);
    long from = is_for(request, "rangeless") ? 0 : request->from;
    size_t size = sizeof bytes - (size_t)from;
    dprintf(request->client, "HTTP/1.0 %s\r\nETag: \"other\"\r\n", from ? "206 Part" : "200 OK");
    if (from > 0) {
        dprintf(request->client, "Content-Range: bytes %ld-%zu/%zu\r\n", from, sizeof bytes - 1,
                sizeof bytes);
    }
    dprintf(request->client, is_for(request, "endless") ? "\r\n" : "Content-Length: %zu\r\n\r\n",
            size);
    if (request->is_head) {
        return;
    }
    send(request->client, bytes, size / 2, 0);
    while (is_for(request, "slow") && !file_exists(path_format("%s.go", log_path.text).text)) {
        clock_sleep(0.01);
    }
    if (!is_for(request, "cut") || from > 0) {
        send(request->client, bytes, size - size / 2, 0);
    }
    while (is_for(request, "endless") && send(request->client, bytes, size, 0) > 0) {
    }
}

static void answer(int client, bool is_store, bool is_odd)
{
    char text[2048] = "";
    Request request = {.client = client};
    if (read(client, text, sizeof text - 1) <= 0 ||
        sscanf(text, "%*s /o/%63[^/]/resolve/%63[^/]/%63s", request.name, request.revision,
               request.file) != 3) {
        return;
    }
    const char *range = strstr(text, "Range: bytes=");
    request.from = range ? strtol(strchr(range, '=') + 1, NULL, 10) : 0;
    request.is_head = text_starts_with(text, "HEAD");
    request.has_token = strstr(text, "Authorization: Bearer " SERVER_TOKEN "\r\n") != NULL;

    int log = open(log_path.text, O_WRONLY | O_CREAT | O_APPEND, 0600);
    dprintf(log, "%s %s %s/%s%s%s\n", is_store ? "store" : "hub", request.is_head ? "HEAD" : "GET",
            request.revision, request.file, range ? text_label(" from %ld", request.from).text : "",
            request.has_token ? " with the token" : "");
    close(log);
    if (is_store) {
        answer_as_store(&request);
    } else {
        answer_as_hub(&request, is_odd);
    }
}

/* Each request has a process of its own. */
static void serve(int hub, int store)
{
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct pollfd listeners[] = {{.fd = hub, .events = POLLIN}, {.fd = store, .events = POLLIN}};
    for (bool is_odd = false; poll(listeners, 2, -1) > 0;) {
        bool is_store = listeners[1].revents != 0;
        int client = accept(is_store ? store : hub, NULL, NULL);
        is_odd = !is_odd;
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            answer(client, is_store, is_odd);
            _exit(0);
        }
        close(client);
    }
    _exit(1);
}

static int listen_on(const char *host, int *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(host)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, size) != 0 ||
        listen(listener, 8) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0) {
        abort();
    }
    *port = ntohs(address.sin_port);
    return listener;
}

Label server_start(const char *log)
{
    setenv("no_proxy", "127.0.0.1," STORE_HOST, 1);
    log_path = path_format("%s", log);
    int hub_port = 0;
    int hub = listen_on("127.0.0.1", &hub_port);
    int store = listen_on(STORE_HOST, &store_port);
    server = fork();
    if (server < 0) {
        abort();
    }
    if (server == 0) {
        serve(hub, store);
    }
    close(hub);
    close(store);
    return text_label("http://127.0.0.1:%d", hub_port);
}

void server_stop(void)
{
    kill(server, SIGKILL);
    waitpid(server, NULL, 0);
}
