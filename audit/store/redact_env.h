/* redact_env.h - redaction that also removes the values of secrets in gatehouse's own
 * environment, which a shell may have expanded anywhere in a command. Internal to audit/. Any
 * thread. */
#pragma once

#include "share/base/string_list.h"

/* Adds the values of the variables that are named like secrets. */
void redact_env_collect(struct string_list *secrets);

/* Replaces each of the given secrets, and nothing else. The caller frees the result. */
char *redact_env_values(const struct string_list *secrets, const char *text);

/* Like redact_text and redact_words, and they also replace each of the given secrets. */
char *redact_env_text(const struct string_list *secrets, const char *text);
bool redact_env_words(const struct string_list *secrets, const struct string_list *argv,
                      struct string_list *out);

/* Redacts a quoted command line word by word. The caller frees the result. */
char *redact_env_line(const struct string_list *secrets, const char *line);
