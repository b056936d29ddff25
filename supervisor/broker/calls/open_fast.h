/* open_fast.h - the fast path for opens. Most opens read a file that the rules allow, by a path
 * with no symlink and no "..". The text of such a path is the file's true name, so it is decided
 * first and then opened in one step. open.c pins, names, decides and reopens every other file. */
#pragma once

#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/broker/serve/call.h"

/* Serves an open that only reads, and fills in what a serve function would return. False if the
 * open is not that simple; nothing has been recorded or handed over then. */
bool open_fast(struct call *call, const struct lookup *lookup, int flags, int *result);

/* Whether something has that name, if one step can tell. False says nothing. */
bool open_fast_finds(struct call *call, const struct lookup *lookup);
