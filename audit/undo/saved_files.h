/* saved_files.h - remembers which files need no saving before their next change.
 *
 * Undo must be exact at checkpoints, and the start of the run is one. So a file must be saved
 * before its first change after a checkpoint. It must be saved again once somebody else has edited
 * it. Any thread; the caller holds the file's path lock (recorder.h). */
#pragma once

#include "audit/undo/content_store.h"

struct saved_files {
    pthread_mutex_t lock;
    struct hash_table files;  /* struct file_id -> struct saved_file */
    struct hash_table spares; /* struct file_id -> struct spare_copy */
    unsigned checkpoints;
    unsigned passes;
};

/* A file is saved when it is opened for writing, and may then never be written to. Such a copy is
 * kept for a while, since a program that opened the file is likely to do so again. */
struct spare_copy {
    struct file_id identity;
    uint64_t number;
    int64_t due_ms;
    char path[];
};

void saved_files_init(struct saved_files *files);
void saved_files_release(struct saved_files *files);

bool saved_files_has(struct saved_files *files, const struct file_stat *info);

/* The step that last wrote the file, or 0. */
uint64_t saved_files_step(struct saved_files *files, const struct file_stat *info);

/* Call with the file's state before each change. If it is not as it was left, or if `edited`, it
 * needs saving again. */
void saved_files_check(struct saved_files *files, const struct file_stat *info, bool edited);

/* After a change that saved the file as content `number`, which may be 0. A file holds one
 * reference to its latest copy; this returns whether it had that one already. */
bool saved_files_note_modified(struct saved_files *files, const struct file_stat *info,
                               uint64_t step, uint64_t number);
void saved_files_note_deleted(struct saved_files *files, const struct file_stat *info);

/* A file that the writer has just created needs no saving. It is new until the next pass. */
void saved_files_note_created(struct saved_files *files, const struct file_stat *info,
                              uint64_t step);
bool saved_files_is_new(struct saved_files *files, const struct file_stat *info);

/* Before end states are recorded, and for each of them. */
void saved_files_begin_pass(struct saved_files *files, bool checkpoint);
void saved_files_note_left(struct saved_files *files, const char *path,
                           const struct file_stat *info);

/* Removes and returns the copies that may be spare and are due by then, followed by NULL. The
 * caller frees them and the array. */
struct spare_copy **saved_files_take_spares(struct saved_files *files, int64_t now_ms);
bool saved_files_has_spares(struct saved_files *files);

/* If this is still the file's latest copy and it has not been opened since, hands the reference to
 * the caller, and the file needs saving again. */
bool saved_files_give_up(struct saved_files *files, const struct spare_copy *spare);
