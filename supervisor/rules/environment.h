/* environment.h - a run's environment, which starts clean. */
#pragma once

#include "policies/settings.h"

/* Adds NAME=VALUE for each variable that the settings set or pass through from host (an environ),
 * and those of extra. Adds the names of the others to dropped. The variable of a `secret` line
 * never passes. */
void environment_build(const struct settings *settings, const struct string_list *extra,
                       char *const *host, struct string_list *environment,
                       struct string_list *dropped);

/* Whether an `env ... --by agent` line holds for that NAME or NAME=VALUE. A line with the very name
 * wins over a pattern. */
bool environment_is_agent_only(const struct settings *settings, const char *entry);

/* Adds each such entry to keys, and leaves its placeholder as the value in the environment. */
void environment_take_keys(const struct settings *settings, struct string_list *environment,
                           struct string_list *keys);

/* What stands for the value of that key. It has the same length. The caller frees it. */
char *environment_placeholder(const struct string_list *keys, size_t index);

/* Applies the `env ... --by commands` lines to an environment that is otherwise complete; or if the
 * run has an agent, adds their entries to for_commands. What gatehouse itself has set stays. */
void environment_add_for_commands(const struct settings *settings, struct string_list *environment,
                                  struct string_list *for_commands);

/* Sets each NAME=VALUE. */
void environment_set_all(struct string_list *environment, const struct string_list *entries);

/* Where a `private` folder cannot be mounted: makes every variable that names a place in path name
 * the same place in folder. */
void environment_relocate(struct string_list *environment, const char *path, const char *folder);

/* Adds or replaces. */
void environment_set(struct string_list *environment, const char *name, const char *value);

/* The value, or NULL. */
const char *environment_get(const struct string_list *environment, const char *name);

/* Gives git a setting that overrides its files, after those that the environment has already. */
void environment_add_git_setting(struct string_list *environment, const char *key,
                                 const char *value);
