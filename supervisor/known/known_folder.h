/* known_folder.h - the folder in which a project's known versions are stored, `known/KEY` in the
 * state folder. All runs of the project share it. Any thread; failures are -errno.
 *
 * Each file is text, and its first line gives its format: "gatehouse NAME 1". */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>

/* The folder that holds those of all projects. The caller frees the path. */
char *known_folder_parent(void);

/* Returns a descriptor. root is that of struct project. */
int known_folder_open(const char *root, bool create);

/* Makes a folder that only the user can enter, whatever the thread's umask, unless it exists. */
int known_folder_make(int dir, const char *path);

/* Appends what follows the file's first line; -EPROTO if that names another format. */
int known_folder_read(int folder, const char *name, size_t max_bytes, struct buffer *body);

/* Replaces the file. After a crash it is the old one or the new one. */
int known_folder_write(int folder, const char *name, const struct buffer *body);

/* The same for a file with no line that gives its format. */
int known_folder_write_raw(int folder, const char *name, const char *text);

enum known_lock {
    KNOWN_LOCK_APPROVED, /* for changing `approved` or `remotes` */
    KNOWN_LOCK_HISTORY,  /* for reading or changing `tips` and `commits` */
    KNOWN_LOCK_CHANGING, /* shared by the live runs that have changed a file */
};

/* Returns a descriptor, which holds the lock until it is closed or the process dies. */
int known_folder_lock(int folder, enum known_lock lock, int timeout_ms);

/* True also if that cannot be told. */
bool known_folder_is_locked(int folder, enum known_lock lock);

/* Removes the folders of projects that no longer exist. */
void known_folder_prune(void);
