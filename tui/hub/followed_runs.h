/* followed_runs.h - the effects of runs that a worker reads again and again, so that each reading
 * costs only what is new. Call from that worker's jobs. */
#pragma once

#include "tui/hub/hub.h"
#include "tui/hub/step_json.h"

struct followed_run {
    struct audit_run *run;
    struct effects *effects;
    struct earlier_steps context;

    /* Hashes of the entries and prompts as they were last sent, and the first entry that may have
     * changed since. */
    struct buffer sent_entries;
    struct buffer sent_prompts;
    size_t unsent;

    struct followed_run *next; /* the one used last comes first */
};

/* NULL if the worker does not follow that run. */
struct followed_run *followed_runs_find(struct db_worker *worker, int64_t run);

/* Reads what is new, or the first time all that the options take. */
int followed_runs_update(struct db_worker *worker, int64_t run, struct effects_options options,
                         struct followed_run **followed, struct error *error);

/* Whether that object differs from the one last sent with that index, which it now replaces. */
bool followed_runs_is_news(struct buffer *sent, size_t index, struct json_object *object);

/* Forgets all but the most recently used. */
void followed_runs_keep(struct db_worker *worker, size_t count);
