/* run_links.h - the hub's connections to live runs. Their events and replies go to the client with
 * `from` added. Loop thread only. */
#pragma once

#include "tui/hub/hub.h"

/* Joins the runs that are live, and from then on each that starts. */
void run_links_start(struct hub *hub);

/* Passes a message on to the run that its `to` names. */
int run_links_forward(struct hub *hub, struct json_object *message, struct error *error);

/* Has every run but that one (0: every run) read the saved rules again. */
void run_links_reload(struct hub *hub, int64_t except);

/* Writes what is queued, and reads on only if the hub is not congested. */
void run_links_flush_all(struct hub *hub);
