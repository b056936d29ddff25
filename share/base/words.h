/* words.h - a list of strings that it owns, shaped like argv. A zeroed struct is an empty list. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>

struct words {
    char **items; /* ends with NULL; itself NULL until something is added */
    size_t count;
};

#define AUTO_WORDS AUTO(words_release)

/* words_add copies the word; words_give takes it over. */
void words_add(struct words *words, const char *word);
void words_give(struct words *words, char *word);
void words_add_all(struct words *words, const struct words *more);

/* Adds each NUL-terminated string of a block such as /proc/PID/cmdline. */
void words_add_block(struct words *words, const char *block, size_t size);

bool words_contain(const struct words *words, const char *word);
void words_release(struct words *words);

/* Appends a word so that a shell would read it back unchanged. */
void word_quote(struct buffer *out, const char *word);

/* The list as a shell command line. The caller frees it. */
char *words_quote(const struct words *words);
