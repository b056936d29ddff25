/* host_programs.h - brings the host's gatehouse and agent into a system, whose own files any
 * command may have written.
 *
 * They are mounted read-only in the run's folder, under their own paths: /usr/bin/node is
 * FOLDER/host/usr/bin/node. Their libraries and settings come by broker/resolve/host_view.h. */
#pragma once

#include "policies/policy.h"
#include "policies/settings.h"
#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

/* For a plan with a system that is otherwise complete. agent is the one that the command names,
 * or NULL. */
int host_programs_plan(const struct policy *policy, const struct agent_setting *agent,
                       struct plan *plan, struct error *error);

/* The host's path of a file that is mounted so, as a part of path; or NULL. Any thread. */
const char *host_programs_origin(const struct plan *plan, const char *path);
