/* history_walk.h - walks recorded decisions, each with the policy that its run would have today. */
#pragma once

#include "audit/query/query.h"
#include "audit/store/runs.h"
#include "tui/client/rule_history.h"

struct past_policies {
    struct policy *now;
    struct policy *proposed; /* with the further lines, whose origin is PROPOSED; else NULL */
};

/* filter picks among the scope's decisions; lines may be NULL. */
int past_walk(struct desk *desk, const struct scope *scope, struct audit_filter filter,
              const struct string_list *lines,
              void (*visit)(const struct audit_row *row, const struct past_policies *policies,
                            void *data),
              void *data, struct error *error);

/* Adds the profiles that the run had, and those of its own lines that bear on verdicts. */
void past_add_options(const struct audit_run *run, struct rule_sources *sources);

bool row_was_asked(const struct audit_row *row);
