/* pnpm_store.h - gives a run a pnpm store of the project's own, at the path of the user's. pnpm
 * notes that path in node_modules, and refuses to go on with any other. */
#pragma once

#include "policies/parse/policy_builder.h"

/* pnpm 11 and later read it. It is also the variable of the store's `private` line. */
#define PNPM_STORE_VARIABLE "pnpm_config_store_dir"

/* Appends the `private` and `env` lines. */
void pnpm_store_add(const struct policy_env *info, struct lines *lines);

/* The user's store, or NULL if the run has no `private` line for one. */
const char *pnpm_store_of(const struct policy *policy);
