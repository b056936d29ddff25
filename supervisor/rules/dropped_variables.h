/* dropped_variables.h - tells which of the variables that a run lacks its project may need. */
#pragma once

#include "policies/settings.h"

/* A line that names those of dropped that look like the project's and are not in environment, and
 * says how to pass them; or NULL. The caller frees it. */
char *dropped_variables_describe(const struct settings *settings, const char *workspace,
                                 const struct string_list *dropped,
                                 const struct string_list *environment);
