/* effect_rows.h - turns the history's decisions into effects. Internal to audit/report. */
#pragma once

#include "audit/report/step_effects.h"

enum { SEEN_SLOTS = 1 << 16 };

struct effect_entry {
    struct step_effects shown; /* its counts are kept here, and its lists in the tally */
    struct effect_tally tally;
    int64_t transient; /* the part of its count of temporary paths that the lists gave */
    bool is_listed;    /* the lists are up to date */
};

struct effect_reader {
    struct path_classifier classifier;
    const char *path; /* see effects_options */
    struct arena memory;
    size_t listed; /* effects in all entries together */

    /* Hashes of the folded paths that have been counted. A path whose slot another has taken
     * meanwhile is counted twice. */
    uint64_t seen[SEEN_SLOTS];
};

/* Whether a decision of step 0 is the routine of an agent, or of any program. */
bool effect_row_is_routine(const struct effect_reader *reader, const struct audit_row *row);

/* Whether it is the agent reaching what a rule gives to it alone, or between steps any allowed
 * host. */
bool effect_row_is_agents_own(const struct audit_row *row);

/* Returns the host's effect if the row is a connection, else NULL. */
struct effect *effect_row_add(struct effect_reader *reader, struct effect_entry *entry,
                              const struct audit_row *row);
