/* dropped_variables.h - tells which of the variables that a run lacks its project may need. */
#pragma once

#include "policies/settings.h"

/* Adds to names, in order, those of dropped that look like the project's and are not in
 * environment. */
void dropped_variables_pick(const struct settings *settings, const char *workspace,
                            const struct string_list *dropped,
                            const struct string_list *environment, struct string_list *names);

/* The workspace's file, such as .env.example, that assigns the variable; or NULL. */
const char *dropped_variables_example(const char *workspace, const char *name);

bool dropped_variables_suggests_credential(const char *name);

/* A line that names those that are picked, and says how to pass them; or NULL. The caller frees
 * it. */
char *dropped_variables_describe(const struct settings *settings, const char *workspace,
                                 const struct string_list *dropped,
                                 const struct string_list *environment);
