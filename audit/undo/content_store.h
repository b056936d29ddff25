/* content_store.h - saves the content of regular files in a journal before it is changed or
 * deleted, within a size cap. Any thread; the caller holds the file's path lock (recorder.h). */
#pragma once

#include "audit/undo/journal_dir.h"
#include "share/base/hash_table.h"

#include <pthread.h>
#include <stdatomic.h>

struct content_store {
    const struct journal_dir *journal;
    int64_t cap;
    atomic_ullong next_number;

    pthread_mutex_t lock; /* for all that follows; the tables are keyed by struct file_id */
    struct hash_table saved_files;  /* need no saving until the next checkpoint */
    struct hash_table linked_files; /* saved by hard link; the value is the content's number */
    struct hash_table new_files;    /* created since end states were last recorded */

    int64_t used;              /* bytes charged against the cap */
    int64_t optional_used;     /* the part charged for optional versions */
    int64_t optional_clock_ms; /* their rate limit */
};

struct saved_content {
    uint64_t number; /* 0: nothing was saved */
    int64_t charge;  /* bytes reserved against the cap */
    bool is_link;
};

void content_store_init(struct content_store *store, const struct journal_dir *journal,
                        int64_t cap);
void content_store_release(struct content_store *store);

/* A number that no writer of this journal has used. */
uint64_t content_store_next_number(struct content_store *store);

/* Saves the content if undoing to the last checkpoint needs it, and fails if it cannot.
 * Otherwise it saves only if that is cheap, and never fails. `deleting` means that path is about
 * to be unlinked or replaced, which allows a hard link instead of a copy. */
int content_store_save(struct content_store *store, int pinned, const char *path,
                       const struct file_stat *info, bool deleting, struct saved_content *content,
                       struct error *error);

/* After content_store_save, call commit if the change took place and discard if not. `gone`
 * means that the file lost its last name. */
void content_store_commit(struct content_store *store, const struct file_stat *info,
                          const struct saved_content *content, bool gone);
void content_store_discard(struct content_store *store, const struct saved_content *content);

/* Whether the journal can already restore the file's content as of the last checkpoint. */
bool content_store_is_saved(struct content_store *store, const struct file_stat *info);

/* A file that the writer has just created needs no saving. It counts as new until
 * content_store_forget_new. */
void content_store_note_created(struct content_store *store, const struct file_stat *info);
bool content_store_is_new(struct content_store *store, const struct file_stat *info);
void content_store_forget_new(struct content_store *store);

/* At a checkpoint: every file needs saving again. */
void content_store_forget_saved(struct content_store *store);

/* Call before any change to a file. If it is a deleted file that was saved by hard link and is
 * now reached through a descriptor, this replaces the link with a copy. */
int content_store_detach(struct content_store *store, int pinned, const struct file_stat *info,
                         struct error *error);
