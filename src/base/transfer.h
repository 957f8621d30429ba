/* Requests to a web server. curl makes them, with its usual proxy settings, and never writes to the
 * terminal. A lost connection or a busy server is tried again, unless a signal that the caller
 * holds back is waiting. */
#ifndef BASE_TRANSFER_H
#define BASE_TRANSFER_H

#include "base/progress.h"
#include "base/text.h"

enum {
    HTTP_UNAUTHORISED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
};

/* Neither of the first two is put on a command line. */
typedef struct {
    const char *address;
    const char *token; /* a bearer token for that host, and none that it redirects to; or NULL */
    int retries;
    int stall_seconds; /* an attempt fails after this long without a connection or data */
    bool resumes;      /* from what the file already has */
    int64_t size;      /* that the file must not outgrow; 0 if it is not known */
    const Progress *progress;
    const char *activity;
} Transfer;

typedef struct {
    char *headers; /* of every response, redirections too */
    int status;    /* of the last; 0 if there was none */
} Reply;

/* Asks for the headers alone. A refusal by the server is a reply, and no error. */
bool transfer_ask(const Transfer *transfer, Reply *reply, Error *error);

/* A header's value in the first response that has it, and in the last response; or "". */
Phrase reply_first(const Reply *reply, const char *name);
Phrase reply_final(const Reply *reply, const char *name);
void reply_free(Reply *reply);

/* An error gives only the cause. What arrived before it stays in the file. */
bool transfer_download(const Transfer *transfer, const char *path, Error *error);

#endif
