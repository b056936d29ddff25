/* find_program.h - finds a program that is to run outside the sandbox. Any thread. */
#pragma once

#include "supervisor/decide/parts.h"

struct program {
    char *path;    /* absolute, as found */
    char *real;    /* with symlinks resolved */
    bool writable; /* the run could have written it, or a symlink on the way to it */
};

#define AUTO_PROGRAM AUTO(program_release)

/* A name with a slash is taken from cwd. Another is looked up on the supervisor's PATH, where one
 * that the run could have planted counts only if there is no other. */
int program_find(const struct parts *parts, const char *name, const char *cwd,
                 struct program *program, struct error *error);
void program_release(struct program *program);
