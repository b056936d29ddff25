/* redact.h - removes secrets from text before it is stored. It finds them by form: the values of
 * options, headers, variables and URL parameters that are named like secrets, credentials in
 * URLs, webhooks, well-known key formats, and what certain commands take. The caller frees every
 * char * result. Any thread. */
#pragma once

#include "share/base/string_list.h"

#define REDACTED "REDACTED"

enum { REDACT_SALT_SIZE = 8 };

/* Any text, such as a shell script, a URL or a person's reason. A here-document's body becomes its
 * size and hash. The host of a URL is always kept. */
char *redact_text(const char *text);

struct redact_span {
    size_t start;
    size_t length;
};

/* Finds the secrets in a file's content, where a here-document is text like any other. Returns
 * their number, and gives them in order, without overlaps. The caller frees *spans. */
size_t redact_find(const char *content, struct redact_span **spans);

/* Adds argv's words to out, and returns whether any has changed. */
bool redact_words(const struct string_list *argv, struct string_list *out);

/* Policy lines, for the audit log. Also removes the values of `env` lines, and salted hashes. */
char *redact_policy(const char *lines);

/* For a saved rule, which must still match a word without storing its secret. Returns redacted
 * (the word as redact_words left it) with a salted hash of the whole word after its first
 * REDACTED. */
char *redact_hash_add(const char *word, const char *redacted, const unsigned char *salt);

/* Whether a rule's word has such a hash, and whether it was made from word. */
bool redact_hash_present(const char *pattern);
bool redact_hash_matches(const char *pattern, const char *word);

/* Removes every salt and hash in place, leaving REDACTED. */
void redact_hash_strip(char *text);
