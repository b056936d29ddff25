/* system_list.h - prints systems and their snapshots, with sizes, for `system list`. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

struct system_listing {
    const char *project; /* whose systems go by their short names; may be NULL */
    bool json;
    bool snapshots; /* a table of them follows */
};

/* A system that cannot be read is reported, and the others are still listed. Returns the exit
 * status. */
int system_list_print(const struct string_list *folders, struct system_listing listing);
