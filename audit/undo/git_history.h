/* git_history.h - how a journal's writers have moved each ref, and changed what each index has
 * staged, within a span. Packing a ref and refreshing an index are not moves. Any thread. */
#pragma once

#include "audit/undo/journal_dir.h"
#include "share/base/hash_table.h"

/* The values are a ref's (git_refs.h) or an index's digest, and NULL where there was none. */
struct git_moves {
    char *first;                     /* before the first move */
    char *last;                      /* after the last */
    bool broken;                     /* somebody else moved it between two of them, */
    char *resumed;                   /* and last left it so */
    const struct journal_record *by; /* the last move */
};

struct git_history {
    struct hash_table moves;   /* the path of a loose ref or an index -> struct git_moves */
    struct hash_table indexes; /* digest -> the record that saved such an index */

    /* Paths that changed in a way that no record describes, such as a write in place. For
     * packed-refs, that includes a change to it while any other such path is in its git folder. */
    struct hash_table undescribed;
};

#define AUTO_GIT_HISTORY AUTO(git_history_release)

void git_history_read(struct git_history *history, const struct journal_dir *journal,
                      const struct journal_records *records, struct journal_span span);
void git_history_release(struct git_history *history);

bool git_history_is_undescribed(const struct git_history *history, const char *path);
