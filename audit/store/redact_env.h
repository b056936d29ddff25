/* redact_env.h - redaction that also removes known values, which a shell may have expanded anywhere
 * in a command: those of secrets in gatehouse's own environment, in `env` lines, and in the secret
 * files that the run has read. Internal to audit/. Any thread. */
#pragma once

#include "policies/settings.h"
#include "share/base/string_list.h"

/* Adds the values of the variables that are named like secrets. */
void redact_env_collect(struct string_list *secrets);

/* The same for a policy's `env NAME=VALUE` lines. */
void redact_env_add_settings(struct string_list *secrets, const struct settings *settings);

/* Adds a credential from a file, unless it is listed, is too common a text, or the list is full.
 * Returns whether it did. */
bool redact_env_add_value(struct string_list *secrets, const char *value);

/* Replaces each of the given secrets, and nothing else. The caller frees the result. */
char *redact_env_values(const struct string_list *secrets, const char *text);

/* Like redact_text and redact_words, and they also replace each of the given secrets. */
char *redact_env_text(const struct string_list *secrets, const char *text);
bool redact_env_words(const struct string_list *secrets, const struct string_list *argv,
                      struct string_list *out);

/* Redacts a quoted command line word by word. The caller frees the result. */
char *redact_env_line(const struct string_list *secrets, const char *line);
