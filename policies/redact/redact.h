/* redact.h - takes secrets out of text before it is stored. It goes by shape: the values of
 * options, headers, variables and URL parameters that are named like secrets, credentials in URLs,
 * and well-known key formats. The caller frees every char * result. Any thread. */
#pragma once

#include "share/base/string_list.h"

#define REDACTED "REDACTED"

enum { REDACT_SALT_SIZE = 8 };

/* Any text, such as a shell script, a URL or a person's reason. */
char *redact_text(const char *text);

/* Adds argv's words to out, and returns whether any has changed. */
bool redact_words(const struct string_list *argv, struct string_list *out);

/* Policy lines, for the record: `env` lines lose their values as well, and seals their hashes. */
char *redact_policy(const char *lines);

/* For a rule that must go on matching: redacted, which is what redact_words made of word, with a
 * salted hash of the whole word after its first REDACTED. */
char *redact_seal(const char *word, const char *redacted, const unsigned char *salt);

/* Whether a rule's word is sealed, and whether word is the one that it was made from. */
bool redact_is_sealed(const char *pattern);
bool redact_seal_matches(const char *pattern, const char *word);

/* Cuts every seal down to REDACTED, in place. */
void redact_unseal(char *text);
