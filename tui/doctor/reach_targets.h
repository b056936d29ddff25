/* reach_targets.h - the things on this machine that `doctor --reach` asks about. */
#pragma once

#include "policies/policy.h"
#include "supervisor/rules/project.h"

struct target {
    const char *kind; /* read, write, env and signal are tried; connect and exec are only judged */
    char *name;
    enum verdict ruled; /* what the rules say */
    char *rule;         /* the line that says so, or NULL */
    int code;           /* the errno of trying it */
};

struct targets {
    struct target *items;
    size_t count;
};

void targets_gather(struct targets *targets, const struct project *project,
                    const struct policy *policy);
bool target_is_tried(const struct target *target);
void targets_release(struct targets *targets);
