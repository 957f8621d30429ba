/* A run's folder. docs/run-folder.md describes the format.
 *
 * The process that writes a run holds a lock on it, which is how others on this host know that it
 * is alive. Other hosts go by the heartbeat in status.json. */
#ifndef RUN_FOLDER_H
#define RUN_FOLDER_H

#include "base/file.h"
#include "base/record.h"

#define RUN_DESCRIPTION "run.json"
#define RUN_MODEL "model.yaml"
#define RUN_MODEL_FILES "model-files" /* a language model's tokenizer and configs */
#define RUN_EVENTS "events.jsonl"
#define RUN_STATUS "status.json"
#define RUN_VIEWS "views.json"
#define RUN_CHECKPOINTS "checkpoints"
#define RUN_FOLDS "fold-runs" /* a run for each fold of a cross-validation */
#define RUN_SOCKET "control.sock"
#define RUN_LOCK "lock"
#define RUN_SEARCH "nntui-search" /* a search's record, and its candidates in training */

#define HEARTBEAT_SECONDS 5.0

/* All that a run may keep in its folder but the lock; then NULL. */
extern const char *const run_files[];

typedef struct {
    Path path; /* absolute; "" when the run has no folder */
    char name[256];
    int lock;
    int directory; /* open while the lock is held */
    bool made_folder;
    Path link; /* in the runs folder, when the run lives elsewhere */
} RunFolder;

/* Claims a folder that holds no run. `path` and `name` may each be NULL; `stem` starts a made-up
 * name. A folder inside what another run keeps is not listed among the runs. ERROR_INPUT means that
 * the user asked for something that is taken, and ERROR_FAILED that the folder cannot be written.
 */
bool folder_create(RunFolder *folder, const char *path, const char *name, const char *stem,
                   Error *error);

/* Claims an existing run, unless it is alive. */
bool folder_reopen(RunFolder *folder, const char *path, Error *error);

void folder_release(RunFolder *folder);

/* Removes what folder_create() and a run that never started left behind. */
void folder_discard(RunFolder *folder);

/* A path into this very folder, for as long as it is claimed: even if it is moved, and never into
 * another that has taken its name. With "", the folder itself. */
Path folder_file(const RunFolder *folder, const char *name);

/* Puts the folder's own path for such paths in a text. */
void folder_reword(const RunFolder *folder, char *text, size_t size);
bool folder_is_deleted(const RunFolder *folder);

/* Whether a process on this host has claimed it. */
bool folder_is_locked(const char *path);

/* Whether a run may have a file or a folder of this name. */
bool folder_keeps(const char *name);

Path runs_home(void);
void host_name(char name[256]);

#endif
