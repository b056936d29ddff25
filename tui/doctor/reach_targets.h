/* reach_targets.h - the things on this machine that `doctor --reach` asks about. */
#pragma once

#include "policies/policy.h"
#include "supervisor/rules/project.h"

struct reach_target {
    const char *kind; /* read, write, env and signal are tried; connect and exec are only judged */
    char *name;
    enum verdict verdict; /* what the rules say */
    char *rule;           /* the line that says so, or NULL */
    int code;             /* the errno of trying it */
};

struct reach_targets {
    struct reach_target *items;
    size_t count;
};

void reach_targets_gather(struct reach_targets *targets, const struct project *project,
                          const struct policy *policy);
bool reach_target_is_tried(const struct reach_target *target);
void reach_targets_release(struct reach_targets *targets);
