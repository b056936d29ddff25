/* typed_paths.h - finds paths in /tmp in what a person types or pastes, such as a screenshot's. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>

/* A zeroed struct is ready. */
struct typed_paths {
    struct buffer line; /* the end of the line that is being typed */
};

/* Takes one read from the keyboard. If that was a paste or ended a line, appends to found each such
 * path with the rest of its line, and returns whether there was any. */
bool typed_paths_feed(struct typed_paths *typed, const char *bytes, size_t size,
                      struct buffer *found);
