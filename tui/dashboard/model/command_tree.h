/* command_tree.h - a run's commands, each under the one that started it. Zeroed, it is empty. */
#pragma once

#include "tui/dashboard/model/state.h"

struct branch {
    int64_t serial, parent, pid;
    int64_t started_ms, ended_ms;
    int64_t status; /* -1 if unknown */
    char *text;
    int depth;
    uint64_t rails; /* a bit for each depth at which a later sibling follows */
};

struct lineage {
    struct branch *branches; /* in the order shown */
    size_t count;
    struct scroller scroller;
};

/* From a `tree` reply. The cursor stays on its command. */
void lineage_fill(struct lineage *lineage, const struct host *host, struct json_object *reply);

/* Without the focus it shows the newest commands. run_ended_ms is 0 for a live run. */
void lineage_draw(struct lineage *lineage, struct area inside, bool focused, int64_t run_ended_ms);
void lineage_release(struct lineage *lineage);
