/* git_files.h - what undo must know about git's files. A git folder is a repository's .git, a bare
 * repository, or the folder of a submodule or linked worktree within one. Any thread. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

enum git_part {
    GIT_PART_OTHER,   /* configuration, hooks, locks, the state of a rebase; or not git's at all */
    GIT_PART_OBJECTS, /* and whatever else refs and the index may depend on */
    GIT_PART_REFS,    /* HEAD, and all below refs/ */
    GIT_PART_PACKED_REFS,
    GIT_PART_INDEX,
    GIT_PART_REFLOGS,
    GIT_PART_LEFTOVERS, /* caches, and what the last command left behind */
};

struct git_path {
    size_t folder_length; /* of the git folder at the start of the path, or 0 */
    enum git_part part;
};

/* A git folder that is not named .git is known by what it holds on the disk now. */
struct git_path git_path_of(const char *path);

/* The length of "/.../.git" at the start of a path below it, or 0. */
size_t git_folder_length(const char *path);

/* Whether the path lies in a .git folder, and is known not to affect what git runs. */
bool git_is_internal(const char *path);

/* The indexes whose end state is a git_index_digest. It is part of the journal's format. */
bool git_is_index(const char *path);

/* Reduces an index to what is staged, because `git status` rewrites its cached times and that
 * must not count as a change. Content that is not version 2 or 3 with SHA-1 stays as it is. */
void git_strip_index(struct buffer *content);

/* A hash of that, or 0 if it is too large or unreadable. It is a stored format. */
uint64_t git_index_digest(int fd);
