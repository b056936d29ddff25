/* find_program.h - finds a program by its name, as a shell would, and tells whether a run could
 * have planted it. Any thread. */
#pragma once

#include "share/base/cleanup.h"
#include "share/base/error.h"

#include <stdbool.h>

struct program_search {
    const char *folders; /* separated by colons; NULL for this process's PATH */
    const char *cwd;     /* for a name with a slash and for relative folders; NULL skips those */

    /* Whether a run can write that resolved path. Unless this is NULL, a program that a run could
     * have planted is found only if there is no other. */
    bool (*run_can_write)(const char *path, const void *data);
    const void *data;
};

struct found_program {
    char *path;    /* absolute, as found */
    char *real;    /* with symlinks resolved */
    bool writable; /* a run could have written it, or a symlink on the way to it */
};

#define AUTO_PROGRAM AUTO(program_release)

/* Fills a zeroed program, or returns -ENOENT. */
int find_program(const struct program_search *search, const char *name,
                 struct found_program *program, struct error *error);
void program_release(struct found_program *program);
