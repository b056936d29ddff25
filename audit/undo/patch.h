/* patch.h - one file's change as a patch in git's unified form. Any thread. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct patch_side {
    const char *name;
    uint32_t mode; /* 0: there is no file. Only a regular file or a symlink counts as one */
    int fd;        /* the content, or the symlink's text; negative where it is not known */
};

struct patch {
    const char *workspace;
    bool shows_credentials;
    struct buffer text;
    bool masked; /* a credential was replaced, so it must not be applied */
};

/* What a patch cannot carry, such as a binary file, gets a line that starts with "# ". */
int patch_add(struct patch *patch, const struct patch_side *old_side,
              const struct patch_side *new_side, struct error *error);
