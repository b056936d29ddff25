/* git_record.h - describes a change to a ref or an index in a record of its own, so that undo can
 * later tell a ref that moved from one that `git gc` only packed, whoever has packed it since.
 * Refs are copied here and not parsed; git_history.h reads them back. Any thread.
 *
 *     path is       value                     other                  xattrs
 *     a loose ref   the saved packed-refs     its text before        its text after
 *     packed-refs   its saved content before  the loose refs' names  its saved content after
 *     an index      0                         its digest before      its digest after
 *
 * Numbers in strings are hexadecimal. A file that is missing or empty gives 0 or an empty string.
 */
#pragma once

#include "audit/undo/content_store.h"

enum { GIT_MAX_REF_BYTES = 4096 };

struct git_recorder {
    struct content_store *store;
    pthread_mutex_t lock; /* for the packed-refs that was last saved */
    struct file_stat packed;
    uint64_t packed_number;
};

struct git_record {
    struct journal_record record;
    struct buffer before;
    struct buffer after;
};

#define AUTO_GIT_RECORD AUTO(git_record_release)

void git_recorder_init(struct git_recorder *git, struct content_store *store);

/* old is the file at path and source the one whose content it is to get; each is pinned, or -1.
 * Returns 1 if it made a record, 0 if the change needs or can have none, or -errno. */
int git_record_make(struct git_recorder *git, const char *path, int old, int source,
                    struct git_record *made, struct error *error);
void git_record_release(struct git_record *made);

/* An index's digest as such a record has it. Returns whether the pinned file could be read. */
bool git_record_add_digest(struct buffer *out, int pinned);
