/* decide_command.h - how rules name a command. */
#pragma once

#include "policies/policy.h"

/* The word by which an `allow` can name the request's program: its bare name, or a path where the
 * run could have made that name. The caller frees it. */
char *command_program(const struct policy *policy, const struct request *request);
