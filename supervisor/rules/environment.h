/* environment.h - a run's environment, which starts clean. */
#pragma once

#include "policies/settings.h"

/* Adds NAME=VALUE for each variable that the settings set or pass through from host (an environ),
 * and those of extra. Adds the names of the others to dropped. The variable of a `secret` line
 * never passes. */
void environment_build(const struct settings *settings, const struct string_list *extra,
                       char *const *host, struct string_list *environment,
                       struct string_list *dropped);

/* Where a `private` folder cannot be mounted: makes every variable that names a place in path name
 * the same place in folder. */
void environment_relocate(struct string_list *environment, const char *path, const char *folder);

/* Adds or replaces. */
void environment_set(struct string_list *environment, const char *name, const char *value);

/* The value, or NULL. */
const char *environment_get(const struct string_list *environment, const char *name);
