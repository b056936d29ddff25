/* remote_notes.h - the project's file `remotes`, which keeps what its runs have done to git's
 * remotes (policies/content/git_remote_changes.c). A lost line would let a later run redirect a
 * push without a question, so none is ever dropped. Any thread but the loop's; root is that of
 * struct project. */
#pragma once

#include "share/base/buffer.h"

/* Appends the lines, of which there may be none. */
int remote_notes_read(const char *root, struct buffer *notes);

/* -EFBIG once the file is full. */
int remote_notes_add(const char *root, const struct buffer *notes);
