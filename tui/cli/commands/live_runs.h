/* live_runs.h - what the subcommands that act on live runs share. */
#pragma once

#include "share/base/json.h"
#include "tui/cli/subcommand.h"

/* The status of each live run that responds, oldest first. The others get a warning, unless quiet.
 */
struct json_object *live_runs(bool quiet);

/* The id of a live run: an id, a name (its newest live run), or "last" (the newest live run). */
int live_find(const char *text, int64_t *run, struct error *error);

/* A control message that says who sends it. */
struct json_object *live_message(const char *op);

/* Sends an op without fields to the run that text names. reply may be NULL. */
int live_tell(const char *text, const char *op, struct json_object **reply, struct error *error);
