/* system_run.h - the layers of one run in a system. The run gets a new upper tree over the system
 * as it is at the start, and at the end that tree becomes a layer. If the supervisor is killed, the
 * next use of the system does that. Any thread. */
#pragma once

#include "supervisor/system/system_pending.h"
#include "supervisor/system/system_store.h"

struct launcher;

struct system_run {
    struct string_list
        lowers;  /* the layers' trees, topmost first, without the base; may be empty */
    char *upper; /* empty at first; mirrors absolute paths */
    char *work;  /* an empty folder beside it, for overlay's work folders */
    struct system system;
    struct pending_layer pending;
};

/* Fills a zeroed run, and reads the system's state again. Without keep, the run's changes are
 * deleted at its end. The run counts as live while any process has pending.fd open, so a child that
 * may outlive the supervisor must close it. */
int system_begin_run(struct system *system, bool keep, struct system_run *run, struct error *error);

/* Call it before the command starts. */
int system_name_run(struct system_run *run, int64_t id, int64_t started_ms, struct error *error);

/* Call it once no process of the run is left, and not on the loop's thread. Returns what became of
 * the changes, as lines for the person, or NULL if there is nothing to say. The caller frees it. */
char *system_end_run(struct system_run *run, struct launcher *launcher);
