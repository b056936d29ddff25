/* string_list.h - a list of strings that it owns, shaped like argv. A zeroed struct is an empty
 * list. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>

struct string_list {
    char **items; /* ends with NULL; itself NULL until something is added */
    size_t count;
};

#define AUTO_STRINGS AUTO(string_list_release)

/* string_list_add copies the word; string_list_give takes it over. */
void string_list_add(struct string_list *words, const char *word);
void string_list_give(struct string_list *words, char *word);
void string_list_add_all(struct string_list *words, const struct string_list *more);

/* Adds each NUL-terminated string of a block such as /proc/PID/cmdline. */
void string_list_add_block(struct string_list *words, const char *block, size_t size);

bool string_list_contains(const struct string_list *words, const char *word);
void string_list_sort(struct string_list *words); /* by strcmp */
void string_list_release(struct string_list *words);

/* Appends a word so that a shell would read it back unchanged. */
void shell_quote(struct buffer *out, const char *word);

/* The list as a shell command line. The caller frees it. */
char *shell_join(const struct string_list *words);
