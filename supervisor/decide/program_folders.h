/* program_folders.h - makes one question of the folders in home that are named like the run's
 * program, for a program that has no profile. The name is the one that the person typed, so a run
 * cannot choose it. Any thread. */
#pragma once

#include "audit/store/audit_run.h"
#include "policies/policy.h"

/* The name of the program that the run was given, which the caller frees. NULL if the project
 * could have chosen it, or if other software loads what is in folders of that name. */
char *program_folders_name(const struct audit_run *run);

/* The question that stands for a request which only the default holds, or NULL if the request is
 * not about those folders. The name may be NULL. The caller frees it with request_free. */
struct request *program_folders_question(const struct policy *policy, const char *home,
                                         const char *name, const struct request *request);
