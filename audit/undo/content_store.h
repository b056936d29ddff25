/* content_store.h - saves the content of regular files on a shelf, within a cap. Any thread; the
 * caller has the file's turn. */
#pragma once

#include "audit/undo/journal_dir.h"
#include "share/base/hash_table.h"

#include <pthread.h>
#include <stdatomic.h>

struct keeper {
    const struct shelf *shelf;
    int64_t cap;
    atomic_ullong next_number;

    pthread_mutex_t lock;
    struct hash_table
        covered; /* files whose state at the last checkpoint is in the journal already */
    struct hash_table
        linked; /* identity -> the number under which the deleted file itself is kept */
    struct hash_table fresh; /* files made since the last settling */
    int64_t used;
    int64_t spare_used;
    int64_t spare_clock_ms;
};

struct kept {
    uint64_t number; /* 0: nothing was saved */
    int64_t charge;
    bool linked;
};

void keeper_init(struct keeper *keeper, const struct shelf *shelf, int64_t cap);
void keeper_release(struct keeper *keeper);

/* A number that no writer of this journal has used. */
uint64_t keeper_number(struct keeper *keeper);

/* Saves the content if the last checkpoint needs it, which can fail; else only if that is cheap.
 * With leaving, the file is about to lose the name path and to be of no more use to the run. */
int keeper_save(struct keeper *keeper, int pinned, const char *path, const struct file_stat *facts,
                bool leaving, struct kept *kept, struct error *error);

/* One of these follows, once it is known whether the change took place. */
void keeper_commit(struct keeper *keeper, const struct file_stat *facts, const struct kept *kept,
                   bool gone);
void keeper_discard(struct keeper *keeper, const struct kept *kept);

bool keeper_covers(struct keeper *keeper, const struct file_stat *facts);

/* A file that has just been made needs no saving, and is fresh until keeper_age. */
void keeper_note_made(struct keeper *keeper, const struct file_stat *facts);
bool keeper_is_fresh(struct keeper *keeper, const struct file_stat *facts);
void keeper_age(struct keeper *keeper);

/* At a checkpoint: every file needs saving again. */
void keeper_uncover(struct keeper *keeper);

/* Before a file is changed: if it is a deleted one that the journal has kept, reached through a
 * descriptor, the journal takes a copy and lets go of it. */
int keeper_detach(struct keeper *keeper, int pinned, const struct file_stat *facts,
                  struct error *error);
