/* scrub.h - redaction that also knows the secrets in gatehouse's own environment, which a shell may
 * have put anywhere in a command. For audit/ alone. */
#pragma once

#include "share/base/words.h"

/* Adds the values of the variables that are named like secrets. */
void scrub_gather(struct words *known);

/* Like redact_text and redact_words. */
char *scrub_text(const struct words *known, const char *text);
bool scrub_words(const struct words *known, const struct words *argv, struct words *out);

/* A quoted command line, word by word. The caller frees it. */
char *scrub_line(const struct words *known, const char *line);
