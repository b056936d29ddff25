/* startup.h - runs the `setup` and `service` lines inside the sandbox, one after the other, and
 * then lets the run's command start. Loop thread only. */
#pragma once

#include "share/base/error.h"

#include <stdbool.h>

struct audit_writer;
struct broker;
struct startup;

struct startup_plan {
    bool new_workspace; /* plain `setup` lines run too */
    bool skipped;       /* no line runs */

    /* Called in the launcher, unless NULL, if a line has been started: before the command starts,
     * or once the run has ended without it. */
    char *(*prepared)(void *data);
    void *data;
};

/* Takes the place of sandbox_release. *started stays NULL if there are no lines to run, and
 * otherwise lasts until the supervisor exits. A line that fails is announced, and the command then
 * exits without having started. */
int startup_begin(struct broker *broker, const struct audit_writer *writer,
                  const struct startup_plan *plan, struct startup **started, struct error *error);

/* These take NULL. */

/* The run is about to end, so no more is started, and a service's end is no longer a fault. */
void startup_stop(struct startup *startup);

/* Whether a service has been started. */
bool startup_has_services(const struct startup *startup);

/* The run's processes are gone. Returns whether a line kept the command from starting. */
bool startup_finish(struct startup *startup);
