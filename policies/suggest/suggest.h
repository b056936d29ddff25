/* suggest.h - turns past questions into few, narrow rules. */
#pragma once

#include "policies/pointer_list.h"
#include "policies/policy.h"

/* A question that a past run has asked. */
struct evidence {
    struct request *request;
    bool refused; /* by a person: no suggestion may cover it */
    unsigned answered;
    unsigned missed;
    unsigned learned;
    char *line; /* filled by suggest_rules with the rule that answers it, or left NULL */
};

/* Sets the line of each request that is safe to allow by rule; many share one line. The caller
 * omits sensitive requests, unless they were refused, and frees the lines. */
void suggest_rules(const struct policy *policy, const struct pointer_list *evidence);
