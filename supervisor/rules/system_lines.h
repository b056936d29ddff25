/* system_lines.h - the policy lines that a run gets from its system. */
#pragma once

#include "supervisor/rules/policy_files.h"

/* The origin of the lines that were stored with the system, such as a dev container's mounts. */
#define SYSTEM_ORIGIN "the system"

/* reference is a `system` line's, and project a project's root. */
int system_lines_add(struct policy_reading *reading, const char *reference, const char *project);
