/* redact_env.h - redaction that also knows the secrets in gatehouse's own environment, which a
 * shell may have put anywhere in a command. For audit/ alone. */
#pragma once

#include "share/base/string_list.h"

/* Adds the values of the variables that are named like secrets. */
void scrub_gather(struct string_list *known);

/* Like redact_text and redact_words. */
char *scrub_text(const struct string_list *known, const char *text);
bool scrub_words(const struct string_list *known, const struct string_list *argv,
                 struct string_list *out);

/* A quoted command line, word by word. The caller frees it. */
char *scrub_line(const struct string_list *known, const char *line);
