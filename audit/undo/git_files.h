/* git_files.h - what undo must know about git's files. Any thread. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>

bool git_is_index(const char *path);

/* Reduces an index to what is staged, because `git status` rewrites its cached times and that
 * must not count as a change. Content that is not version 2 or 3 with SHA-1 stays as it is. */
void git_strip_index(struct buffer *content);

/* The length of "/.../.git" at the start of a path below it, or 0. */
size_t git_folder_length(const char *path);

/* Whether the path lies in a .git folder, and is none of the files there that can make git run a
 * command. */
bool git_is_internal(const char *path);

/* Whether the path is a repository's object store or lies in it. */
bool git_is_object(const char *path);
