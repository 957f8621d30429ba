#include "published/repository_server.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/transfer.h"

#include <ctype.h>
#include <string.h>

#define DEFAULT_ENDPOINT "https://huggingface.co"
#define SPACES " \t\r\n"

enum {
    RETRIES = 3,
    STALL_SECONDS = 30,
    LONGEST_STALL_SECONDS = 86400,
    LONGEST_TOKEN = 8192,
    HTTP_OK = 200,
};

bool name_is_plain(const char *name, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        bool is_alphanumeric = isascii(name[i]) && isalnum((uint8_t)name[i]);
        if (!is_alphanumeric && name[i] != '-' && name[i] != '_' && (name[i] != '.' || i == 0)) {
            return false;
        }
    }
    return size > 0 && size <= NAME_MAX;
}

bool name_is_hexadecimal(const char *name, size_t digits)
{
    return strlen(name) == digits && strspn(name, "0123456789abcdef") == digits;
}

static const char *variable(const char *name)
{
    return text_or_empty(getenv(name));
}

Path server_home(void)
{
    if (*variable("HF_HOME")) {
        return path_join(".", variable("HF_HOME"));
    }
    return path_join(path_folder(path_cache_home().text).text, "huggingface");
}

bool server_is_offline(void)
{
    bool is_offline = false;
    return text_to_switch(variable("HF_HUB_OFFLINE"), &is_offline) && is_offline;
}

static const char *endpoint(void)
{
    return *variable("HF_ENDPOINT") ? variable("HF_ENDPOINT") : DEFAULT_ENDPOINT;
}

/* Without any password that its address has. */
static const char *shown_endpoint(void)
{
    const char *at = strrchr(endpoint(), '@');
    return at ? at + 1 : endpoint();
}

static char *read_token_file(void)
{
    Path path = *variable("HF_TOKEN_PATH") ? path_join(".", variable("HF_TOKEN_PATH"))
                                           : path_join(server_home().text, "token");
    MappedFile file;
    Error ignored;
    file_map(&file, path.text, &ignored);
    char *text = memory_format("%.*s", (int)smaller((int64_t)file.size, LONGEST_TOKEN),
                               (const char *)file.data);
    file_unmap(&file);
    return text;
}

/* To be freed; or NULL. */
static char *find_token(void)
{
    char *text = *variable("HF_TOKEN") ? memory_copy_text(variable("HF_TOKEN")) : read_token_file();
    const char *begin = text + strspn(text, SPACES);
    char *token = *begin ? memory_format("%.*s", (int)strcspn(begin, SPACES), begin) : NULL;
    free(text);
    return token;
}

static Path address_of(RemoteFile file)
{
    Path address = path_join(endpoint(), file.repository);
    TEXT_APPEND(address.text, "/resolve/");
    for (const char *letter = file.revision; *letter; letter++) {
        TEXT_APPEND(address.text, "%s", *letter == '/' ? "%2F" : (char[]){*letter, '\0'});
    }
    TEXT_APPEND(address.text, "/%s", file.file);
    return address;
}

static int stall_seconds(const char *variable_name)
{
    int64_t seconds = 0;
    return text_to_integer(variable(variable_name), &seconds) && seconds > 0
               ? (int)smaller(seconds, LONGEST_STALL_SECONDS)
               : STALL_SECONDS;
}

static const char *token_remedy(bool has_token)
{
    return has_token ? "see that your token is valid and has access"
                     : "set HF_TOKEN to a token that has access";
}

/* The server's own words are left out, since they might repeat the request. */
static bool explain_refusal(RemoteFile file, const Reply *reply, bool has_token, Error *error)
{
    Phrase code = reply_final(reply, "X-Error-Code");
    const char *name = file.repository;
    if (text_equal(code.text, "GatedRepo")) {
        return error_input(error, "the repository %s is gated: accept its terms at %s, and %s",
                           name, path_join(shown_endpoint(), name).text, token_remedy(has_token));
    }
    if (text_equal(code.text, "RevisionNotFound")) {
        return error_input(error, "the repository %s has no revision '%s'", name, file.revision);
    }
    if (text_equal(code.text, "RepoNotFound") || reply->status == HTTP_UNAUTHORISED) {
        return error_input(error, "there is no repository %s at %s; if it is private, %s", name,
                           shown_endpoint(), token_remedy(has_token));
    }
    if (reply->status == HTTP_FORBIDDEN) {
        return error_input(error, "%s forbids access to %s; if it is gated or private, %s",
                           shown_endpoint(), name, token_remedy(has_token));
    }
    return error_failed(error, "%s answered with HTTP status %d for %s of %s", shown_endpoint(),
                        reply->status, file.file, name);
}

/* An ETag is in quotes, perhaps with W/ before them. */
static bool read_tag(const char *header, Label *tag)
{
    header += text_starts_with(header, "W/") ? strlen("W/") : 0;
    header += *header == '"';
    return TEXT_FORMAT(tag->text, "%.*s", (int)strcspn(header, "\""), header) &&
           name_is_plain(tag->text, strlen(tag->text));
}

/* A large file lies on another host, and the redirection to that describes it. */
static Phrase describing_header(const Reply *reply, const char *linked, const char *own)
{
    Phrase value = reply_first(reply, linked);
    return *value.text ? value : reply_final(reply, own);
}

static bool read_description(RemoteFile file, const Reply *reply, Description *description,
                             Error *error)
{
    Phrase commit = reply_first(reply, "X-Repo-Commit");
    Phrase tag = describing_header(reply, "X-Linked-Etag", "ETag");
    Phrase size = describing_header(reply, "X-Linked-Size", "Content-Length");
    if (!name_is_hexadecimal(commit.text, COMMIT_DIGITS) ||
        !read_tag(tag.text, &description->tag) ||
        (*size.text &&
         (!text_to_integer(size.text, &description->size) || description->size < 0))) {
        return error_failed(error,
                            "%s gave no valid commit, tag and size for %s of %s, as a Hugging Face "
                            "server would",
                            shown_endpoint(), file.file, file.repository);
    }
    TEXT_COPY(description->commit, commit.text);
    description->exists = true;
    return true;
}

static bool understand(RemoteFile file, const Reply *reply, bool has_token,
                       Description *description, Error *error)
{
    Phrase code = reply_final(reply, "X-Error-Code");
    *description = (Description){.is_sure = text_equal(code.text, "EntryNotFound")};
    if (reply->status == HTTP_OK || *reply_first(reply, "X-Linked-Size").text) {
        return read_description(file, reply, description, error);
    }
    return (reply->status == HTTP_NOT_FOUND && (description->is_sure || !*code.text)) ||
           explain_refusal(file, reply, has_token, error);
}

bool server_describe(RemoteFile file, Description *description, const Progress *progress,
                     Error *error)
{
    Path address = address_of(file);
    Label activity = text_label("looking for %s", file.file);
    char *token = find_token();
    Transfer transfer = {.address = address.text,
                         .token = token,
                         .retries = RETRIES,
                         .stall_seconds = stall_seconds("HF_HUB_ETAG_TIMEOUT"),
                         .progress = progress,
                         .activity = activity.text};
    Reply reply;
    bool is_described = transfer_ask(&transfer, &reply, error)
                            ? understand(file, &reply, token != NULL, description, error)
                            : error_within(error, "cannot get %s of %s from %s", file.file,
                                           file.repository, shown_endpoint());
    reply_free(&reply);
    free(token);
    return is_described;
}

bool server_download(RemoteFile file, int64_t size, const char *path, const Progress *progress,
                     Error *error)
{
    Path address = address_of(file);
    Label activity = text_label("downloading %s", file.file);
    char *token = find_token();
    Transfer transfer = {.address = address.text,
                         .token = token,
                         .retries = RETRIES,
                         .stall_seconds = stall_seconds("HF_HUB_DOWNLOAD_TIMEOUT"),
                         .resumes = true,
                         .size = size,
                         .progress = progress,
                         .activity = activity.text};
    bool is_done = transfer_download(&transfer, path, error);
    free(token);
    return is_done ||
           error_within(error, "the download of %s of %s stopped, and will go on next time",
                        file.file, file.repository);
}
