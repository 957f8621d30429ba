/* A stand-in for Hugging Face's server on the loopback address, with a second address in the part
 * of the host that large files are redirected to. */
#ifndef TESTS_REPOSITORY_SERVER_H
#define TESTS_REPOSITORY_SERVER_H

#include "base/file.h"

#define SERVER_COMMIT "0123456789abcdef0123456789abcdef01234567"
#define SERVER_TOKEN "hf_\"not\\real"
#define SERVER_CONFIG "{\"model_type\": \"gpt2\"}"

enum {
    SERVER_WEIGHT_BYTES = 1000000 /* all of them 'a' */
};

/* Every request is added to the file `log` as a line: the host ("hub" or "store"), the method, the
 * path, and " from N" and " with the token" where they apply. The repositories are o/NAME:
 *
 *   whole, sharded   as they should be
 *   gated            needs the token
 *   pickled          has no safetensors, and gives no reason, as a mirror may
 *   cut              hangs up halfway, unless a range is asked for
 *   rangeless        ignores ranges
 *   slow             sends half, and the rest once the file `log`.go exists
 *   busy             refuses every other request
 *   corrupt, endless send other bytes, and more of them
 *   bad-tag, bad-commit, bad-index   give a path where a name belongs
 *
 * Returns its address. */
Label server_start(const char *log);
void server_stop(void);

#endif
