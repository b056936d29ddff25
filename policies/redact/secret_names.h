/* secret_names.h - whether the name of an option, variable, header or parameter says that its value
 * is a secret. A name is length bytes, in either case. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum secret_name_class {
    SECRET_NAME_NONE,
    SECRET_NAME_WEAK, /* also a common word: counts only before "=" or in quotes */
    SECRET_NAME_STRONG,
};

enum secret_name_class secret_name_classify(const char *name, size_t length, bool in_query);
bool secret_name_ends(const char *name, size_t length, const char *end);
