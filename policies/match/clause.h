/* clause.h - one form of a rule, ready for matching, and the precedence among those that match. */
#pragma once

#include "policies/ip_network.h"
#include "policies/match/glob.h"
#include "policies/policy.h"

struct clause {
    const struct rule *rule;
    struct clause *next; /* filed under the same key */
    struct glob pattern; /* a path, a host's name or a program */

    /* Paths. */
    bool itself;     /* PATH/. : without what is below */
    bool above_home; /* a system folder that holds home, which it does not open */
    const struct rule **lifts;
    size_t lift_count;
    const char *method; /* of an http rule; NULL for any */
    const char *seal;   /* stands for its whole HOST/PATH */

    /* Hosts. */
    bool numeric;
    struct network network;
    uint16_t port; /* 0: any */

    /* Commands. */
    struct glob *words; /* those after the program */
    size_t word_count;
    bool open_ended;
};

/* Whether the text of an `allow` or `decline`, taken literally, is matched by an `ask`. */
typedef bool lifts_function(const struct clause *allow, const struct clause *ask, const void *data);

/* Settles among the clauses that match. Of several with one verdict, the last is named. */
struct decision clauses_settle(const struct list *clauses, enum verdict fallback,
                               lifts_function *lifts, const void *data);
