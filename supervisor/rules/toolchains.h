/* toolchains.h - rules for reading the tools that this user has installed, wherever they are. */
#pragma once

#include "policies/parse/policy_builder.h"

/* Looks at PATH, the toolchains' own variables, and the command, which may be NULL. */
void toolchains_add(const struct policy_env *info, const struct string_list *argv,
                    struct lines *lines);

/* The file that PATH gives for a command's name, not resolved; or NULL. The caller frees it. */
char *toolchains_find(const char *name);
