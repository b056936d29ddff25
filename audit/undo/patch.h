/* patch.h - one file's change in git's unified form. The bytes are the files' own. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

#include <stdint.h>

struct patch_side {
    const char *name;
    uint32_t mode; /* 0: there is no file. Else a regular file's, or a symlink's */
    int fd;        /* the content, or the symlink's text; negative where it is not known */
};

/* What patch cannot carry, such as a binary file, gets a line that starts with "# ". */
int patch_add(struct buffer *out, const struct patch_side *old, const struct patch_side *new,
              struct error *error);
