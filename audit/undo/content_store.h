/* content_store.h - the saved contents of a journal: one copy of each, within a size cap that the
 * log counts towards too. Any thread. */
#pragma once

#include "audit/undo/journal_dir.h"
#include "share/base/hash_table.h"

#include <pthread.h>
#include <stdatomic.h>

struct content_store {
    const struct journal_dir *journal;
    int64_t cap;
    atomic_ullong next_number;
    atomic_llong settled_log_bytes; /* the log's length after end states were last recorded */

    pthread_mutex_t lock;           /* for all that follows */
    struct hash_table contents;     /* number -> struct stored_content */
    struct hash_table by_sample;    /* sample -> the newest content with it */
    struct hash_table linked_files; /* struct file_id -> the content that is a hard link to it */
    int64_t used;                   /* bytes of contents */
    int64_t optional_used;          /* the part charged for optional versions */
    int64_t optional_clock_ms;      /* their rate limit */
};

enum save_flag {
    SAVE_NEEDED = 1,   /* else it saves only if that is cheap, and never fails */
    SAVE_DELETING = 2, /* path is about to be unlinked or replaced, which allows a hard link */
    SAVE_STEP = 4,     /* it is the version between two steps, which is worth more than others */
};

void content_store_init(struct content_store *store, const struct journal_dir *journal,
                        int64_t cap);
void content_store_release(struct content_store *store);

/* A number that no writer of this journal has used. */
uint64_t content_store_next_number(struct content_store *store);

/* Saves a pinned file, whose path lock (recorder.h) the caller holds. *number is 0 if nothing was
 * saved. Otherwise the caller holds a reference to that content. */
int content_store_save(struct content_store *store, int pinned, const char *path,
                       const struct file_stat *info, unsigned flags, uint64_t *number,
                       struct error *error);

/* Gives up a reference, for which no record may count on the content any more. The last one
 * removes the content. */
void content_store_unref(struct content_store *store, uint64_t number);

/* Whether the log has room for another change and its end state. */
bool content_store_log_fits(struct content_store *store);

/* Whether this is a deleted file that was saved by hard link. */
bool content_store_has_link(struct content_store *store, const struct file_id *file);

/* Call before any change to a file. If it is a deleted file that was saved by hard link and is
 * now reached through a descriptor, this replaces the link with a copy. */
int content_store_detach(struct content_store *store, int pinned, const struct file_stat *info,
                         struct error *error);
