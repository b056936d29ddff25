/* draft.h - the rule that an answer would save. Any thread. */
#pragma once

#include "policies/policy.h"
#include "share/base/error.h"

struct draft {
    int64_t id;
    struct request *request;
    bool sensitive;
    char *line;
};

/* Fills draft->line. Without a pattern an allow takes the suggested one, and a deny the narrowest.
 * It refuses to widen what a sensitive request would be allowed. */
int draft_write(struct draft *draft, const struct policy *policy, enum verdict verdict,
                const char *pattern, struct error *error);

/* Fails, saying why, unless the policy that has the line gives the request that verdict. */
int draft_check(const struct draft *draft, const struct policy *with_line, enum verdict verdict,
                struct error *error);

void draft_release(struct draft *draft);
