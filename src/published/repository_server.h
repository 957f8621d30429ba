/* Hugging Face's server, or the one that HF_ENDPOINT names. */
#ifndef PUBLISHED_REPOSITORY_SERVER_H
#define PUBLISHED_REPOSITORY_SERVER_H

#include "base/file.h"
#include "base/progress.h"

enum {
    COMMIT_DIGITS = 40,
    SHA256_DIGITS = 64,
};

/* Its parts are plain names, though those of the first two may have slashes between them. */
typedef struct {
    const char *repository;
    const char *revision;
    const char *file;
} RemoteFile;

/* What the server says of one. Both texts are safe as names of files. */
typedef struct {
    bool exists;
    bool is_sure; /* that it is only this file that is missing, and not the repository */
    char commit[COMMIT_DIGITS + 1];
    Label tag;    /* names its contents; of a large file, it is their SHA-256 */
    int64_t size; /* 0 if it is not known */
} Description;

/* Of letters, digits, '-', '_' and '.', with which it does not begin. */
bool name_is_plain(const char *name, size_t size);
bool name_is_hexadecimal(const char *name, size_t digits);

/* HF_HOME, or its default. */
Path server_home(void);
bool server_is_offline(void);

/* A repository or a revision that is missing or closed to the user is an error. */
bool server_describe(RemoteFile file, Description *description, const Progress *progress,
                     Error *error);

/* Goes on from what `path` has. */
bool server_download(RemoteFile file, int64_t size, const char *path, const Progress *progress,
                     Error *error);

#endif
