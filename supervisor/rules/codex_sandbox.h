/* codex_sandbox.h - Codex's own sandbox cannot start inside a run, so it is switched off. Where the
 * user has chosen its read-only mode, the run's policy takes over that job. */
#pragma once

#include "policies/parse/policy_builder.h"
#include "supervisor/rules/project.h"

/* Rewrites each option from argv's index `first` on that would switch the sandbox on again. */
void codex_sandbox_switch_off(struct string_list *argv, size_t first);

/* Reads Codex's options from `first` on, and its configuration. If they say read-only, takes the
 * shipped right to write the workspace out of lines, and says so in warnings, which may be NULL. */
void codex_sandbox_keep_meaning(const struct string_list *argv, size_t first, bool automatic,
                                const struct project *project, struct lines *lines,
                                struct string_list *warnings);
