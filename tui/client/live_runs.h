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

/* Calls act for each run that is named, or for all live ones if none is, and prints each failure.
 * If a name is no live run, the others are still acted on. Returns an exit status. */
int live_runs_each(const struct string_list *names,
                   int (*act)(int64_t run, void *data, struct error *error), void *data);

/* An act for that, which sends the op that data names. */
int live_runs_send_op(int64_t run, void *data, struct error *error);

/* A control message that says who sends it. */
struct json_object *live_runs_message(const char *op);

struct waiting_filter {
    int64_t run; /* 0: every one */
    int kind;    /* -1: every one */
};

/* An array of the waiting requests, oldest first. With block, waits until there is at least one,
 * and fails if the filter's run ends first. */
int live_runs_waiting(const struct waiting_filter *filter, bool block,
                      struct json_object **requests, struct error *error);
