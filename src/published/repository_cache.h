/* The cache that Hugging Face's own libraries keep. For each repository it has, under
 * models--OWNER--NAME:
 *
 *   refs/REVISION           the commit that a revision stood for
 *   blobs/TAG               contents; TAG.incomplete while they arrive
 *   snapshots/COMMIT/FILE   a link to its blob
 *   .no_exist/COMMIT/FILE   empty, for a file that the commit lacks */
#ifndef PUBLISHED_REPOSITORY_CACHE_H
#define PUBLISHED_REPOSITORY_CACHE_H

#include "published/repository_server.h"

Path cache_snapshot(const char *repository, const char *commit);

/* "" if the cache does not know. */
Label cache_commit_of(const char *repository, const char *revision);
bool cache_note_commit(const char *repository, const char *revision, const char *commit,
                       Error *error);

/* In these the revision is a commit. */
bool cache_knows_absent(RemoteFile file);
void cache_note_absent(RemoteFile file);

/* Puts a file into its snapshot, downloading it unless the cache has its contents. Whoever else
 * wants the same contents waits. */
bool cache_add(RemoteFile file, const Description *description, const Progress *progress,
               Error *error);

#endif
