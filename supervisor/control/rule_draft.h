/* rule_draft.h - the rule that an answer would save. Any thread. */
#pragma once

#include "audit/store/audit_run.h"
#include "audit/write/saved_rules.h"
#include "policies/policy.h"
#include "share/base/json.h"

struct rule_draft {
    int64_t id;
    struct request *request;
    bool sensitive;
    char *line;
    bool despite_rules;
    bool masked;
};

/* Makes it an answer that allows a masked read, or fails if the request can have none. */
int rule_draft_mask(struct rule_draft *draft, enum verdict verdict, struct error *error);

/* Fills draft->line. Without a pattern it takes the suggested one; a deny takes the narrowest,
 * unless it is of a file in a folder where no rule allows anything. It refuses to widen what a
 * sensitive request would be allowed. */
int rule_draft_write(struct rule_draft *draft, const struct policy *policy, enum verdict verdict,
                     const char *pattern, struct error *error);

/* Fails, saying why, unless the policy that has the line gives the request that verdict. */
int rule_draft_check(const struct rule_draft *draft, const struct policy *with_line,
                     enum verdict verdict, struct error *error);

/* Saves a rule that answers a request of that run. rule has the line, lifetime, expiry, reason and
 * who. saved is as in an `answer` reply's rules. */
int rule_draft_save(struct audit *audit, const struct audit_run *run, struct saved_rule rule,
                    struct json_object **saved, struct error *error);

/* For a request from the history: puts in its place the question about the folders of the run's
 * program, if that is what it was. */
void rule_draft_widen(struct rule_draft *draft, const struct policy *policy,
                      const struct audit_run *run);

void rule_draft_release(struct rule_draft *draft);
