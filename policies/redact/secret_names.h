/* secret_names.h - whether the name of an option, variable, header or parameter says that its value
 * is a secret. A name is length bytes, in either case. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum naming {
    NAME_PLAIN,
    NAME_WEAK, /* also an everyday word, so a secret's only before "=" or in quotes */
    NAME_SECRET,
};

enum naming naming_judge(const char *name, size_t length, bool in_query);
bool naming_ends(const char *name, size_t length, const char *end);
