/* open_fast.h - most opens read a file that the rules allow, by a path with no symlink and no "..".
 * Such a name is judged first and then opened outright, where any other file is pinned, named,
 * judged and opened again. */
#pragma once

#include "supervisor/broker/file_call.h"

/* For an open that only reads. Does as resolve_to_read, and may set the file's `opened`. */
int quick_find(struct call *call, struct file *file, int flags);
