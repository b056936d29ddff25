/* live_runs.h - operations over all live runs: listing them, finding one by name, and
 * collecting the requests that wait in them. */
#pragma once

#include "share/base/error.h"
#include "share/base/json.h"

/* The status of each live run that responds, oldest first. Unless quiet, it warns about
 * the others. */
struct json_object *live_runs_list(bool quiet);

/* The id of a live run: an id, a name (its newest live run), or "last" (see last_run.h). */
int live_runs_find(const char *text, int64_t *run, struct error *error);

/* A control message that says who sends it. */
struct json_object *live_runs_message(const char *op);

/* Sends an op without fields to the run that text names. reply may be NULL. */
int live_runs_send(const char *text, const char *op, struct json_object **reply,
                   struct error *error);

struct waiting_filter {
    int64_t run; /* 0: every one */
    int kind;    /* -1: every one */
};

/* An array of the waiting requests, oldest first. With block, waits until there is at least one,
 * and fails if the filter's run ends first. */
int live_runs_waiting(const struct waiting_filter *filter, bool block,
                      struct json_object **requests, struct error *error);
