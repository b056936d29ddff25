/* known_secrets.h - keeps credentials out of text that leaves the machine. The history and patches
 * are redacted by form. A run can also copy a value to where its form says nothing, so this also
 * removes the values themselves, as the files that the run read or changed have them now. Any
 * thread. */
#pragma once

#include "audit/report/step_effects.h"

struct known_secrets {
    struct string_list values; /* longest first */
    struct hash_table paths;   /* of the secret files */
    struct policy *name_guards;
};

#define AUTO_KNOWN_SECRETS AUTO(known_secrets_release)

/* Starts with those in this process's environment. */
void known_secrets_init(struct known_secrets *secrets);

/* Adds those in the secret files among the effects. */
void known_secrets_add(struct known_secrets *secrets, const struct step_effects *effects);
void known_secrets_release(struct known_secrets *secrets);

/* Whether the file was read as a secret, or is named like one. Its content is not to be shown. */
bool known_secrets_has_file(const struct known_secrets *secrets, const char *path);

/* The text with REDACTED for each value. The caller frees it. */
char *known_secrets_remove(const struct known_secrets *secrets, const char *text);
