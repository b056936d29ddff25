/* loader_copy.h - copies of the host's programs that name the host's ELF loader by another path.
 *
 * The kernel opens a program's loader itself, and in a system the usual path leads to the system's.
 * Starting the host's loader by hand would do, but for /proc/self/exe, which agents read and run.
 * So the one path in the program is changed, in a copy that is kept in gatehouse's cache. */
#pragma once

#include "share/base/error.h"

#include <stdbool.h>

struct loader_copy {
    char *path;        /* of the copy; NULL for a script or a static program, which needs none */
    char *loader;      /* the host's */
    char *loader_name; /* what the copy calls it */
};

#define AUTO_LOADER_COPY AUTO(loader_copy_release)

/* The new name lies in folder. The copy is not removed while this process lives; those of other
 * programs with the same label are, once no run uses them. */
int loader_copy_get(const char *program, const char *label, const char *folder,
                    struct loader_copy *copy, struct error *error);

/* Whether the kernel opens nothing outside folder to start that open file: it is a static program,
 * or such a copy. Any thread. */
bool loader_copy_stands_alone(int program, const char *folder);

void loader_copy_release(struct loader_copy *copy);
