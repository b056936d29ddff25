/* clause.h - a rule compiled for matching, and the precedence among those that match. One rule
 * can have several clauses, such as a path as written and with its symlinks resolved. */
#pragma once

#include "policies/glob.h"
#include "policies/ip_network.h"
#include "policies/policy.h"

struct clause {
    const struct rule *rule;
    struct clause *next; /* in the chain under one index key */
    struct glob pattern; /* a path, a host's name or a program */

    /* Paths. */
    bool exact;       /* PATH/. : the path but nothing below it */
    bool above_home;  /* a system folder that contains home; home is excluded */
    bool only_folder; /* the path itself counts only if it is a folder */
    const struct rule **overrides;
    size_t override_count;
    const char *method;        /* of an http rule; NULL for any */
    const char *hashed_target; /* HOST/PATH as a salted hash, if it holds a secret */

    /* Hosts. */
    bool numeric;
    struct ip_network network;
    uint16_t port; /* 0: any */

    /* Commands. */
    struct glob *words; /* those after the program */
    size_t word_count;
    bool open_ended;
    bool is_actor; /* it is what follows --by, and in no index */
};

/* Whether an `allow` or `decline` overrides an `ask`: it does if its own text, taken literally,
 * is matched by the `ask`. So `allow read ~/.ssh/config` overrides `ask read ~/.ssh`, and `allow
 * read ~` does not. */
typedef bool overrides_function(const struct clause *allow, const struct clause *ask,
                                const void *data);

/* Drops the clauses that do not hold for the actor, and picks the verdict from the rest. The first
 * of these wins: `deny`; an `ask` that nothing overrides; a `decline`, then a `mask`, then an
 * `allow`, that overrides an `ask`; any other `allow`; any other `decline`, unless the fallback
 * allows; the fallback. Of several rules at one rank, the last is reported; but an `ask` with --by
 * comes first, since it is the harder to override, and so does the denial of gatehouse's own
 * folders. */
struct decision clause_decide(const struct policy *policy, const struct request *request,
                              struct pointer_list *clauses, enum verdict fallback,
                              overrides_function *overrides, const void *data);
