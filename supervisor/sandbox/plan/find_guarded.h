/* find_guarded.h - finds what the rules keep a run from reading in some trees, on every core. */
#pragma once

#include "policies/policy.h"
#include "share/base/error.h"

/* Adds those paths in order, and nothing that lies below one of them. A tree that is met within
 * another is searched once. Its threads have ended when it returns. */
int find_guarded(const struct policy *policy, const struct string_list *trees,
                 struct string_list *guarded, struct error *error);

/* Whether a guarded folder is searched, and not guarded whole: it is a virtualenv named .env. */
bool find_guarded_looks_inside(const char *path);
