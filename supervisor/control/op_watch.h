/* op_watch.h - the events that go to peers that watch. Loop thread only. */
#pragma once

#include "supervisor/control/control_server.h"

void watch_start(struct control *control);
void watch_stop(struct control *control, int status);

/* The `watch` operation, and the peers' fetch handler. */
int op_watch(struct peer *peer, struct error *error);
struct json_object *watch_fetch(struct peer *peer, int64_t id);

/* The run's status, or who watches it, may have changed. */
void watch_changed(struct control *control);
