/* writer_watch.h - notices when somebody else writes to a file that a run is changing.
 *
 * Writes through a descriptor are not trapped, so a file's time cannot say whose they were. But the
 * broker opens every file for the run, and inotify reports each close of a file that was open for
 * writing. More closes than opens therefore mean another writer. A file is watched from the run's
 * change until its end state is taken; after that, the end state shows any edit.
 *
 * Lost events make it miss a writer, and never invent one. Any thread. Where the watch is NULL, as
 * for an undo, nothing is watched. */
#pragma once

#include "audit/undo/nofollow_fs.h"

struct writer_watch;

struct writer_watch *writer_watch_new(void);

/* Call these around every open for writing on the run's behalf. fd is negative if it failed, and
 * folder is the file's, pinned, or -1. Unless `begins`, the open counts only if the file is watched
 * already. */
void writer_watch_opening(struct writer_watch *watch);
void writer_watch_opened(struct writer_watch *watch, int fd, int folder, bool begins);

/* Watches a pinned file that is about to change without being opened. */
void writer_watch_add(struct writer_watch *watch, int pinned, const struct file_stat *info);

enum own_writers {
    OWN_UNKNOWN,
    OWN_ONE_OPEN, /* the caller holds a descriptor that was counted */
    OWN_AT_REST,  /* a writer that has not closed the file counts too; may wait a tenth of a second
                   */
};

/* How often somebody else has opened the file for writing since this was last asked. */
unsigned writer_watch_others(struct writer_watch *watch, int pinned, const struct file_stat *info,
                             enum own_writers own);

/* Returns whether nobody has the file open for writing and info is still true of it, and if so
 * stops watching it. Sets *others as writer_watch_others would. fd is open for reading. */
bool writer_watch_end(struct writer_watch *watch, int fd, const struct file_stat *info,
                      unsigned *others);

/* For a file that has lost its last name. */
void writer_watch_forget(struct writer_watch *watch, const struct file_stat *info);

/* Stops watching everything. The kernel takes about 15 ms to free watches, and a process cannot
 * exit until it has, so this is best done early. */
void writer_watch_clear(struct writer_watch *watch);

/* Whether a file has gone unwatched because the user's inotify allowance is used up. */
bool writer_watch_is_out_of_watches(const struct writer_watch *watch);

/* The descriptor turns readable when there are events. writer_watch_saw_close reads them, and
 * returns whether a file has been closed since it was last called. */
int writer_watch_fd(const struct writer_watch *watch);
bool writer_watch_saw_close(struct writer_watch *watch);
