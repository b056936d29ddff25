/* crash_marker.h - a small process that writes a journal's end record if the writer is killed. That
 * time tells the writer's last changes from those that somebody made afterwards. */
#pragma once

#include "audit/undo/journal_dir.h"

/* It waits for this process, and then briefly for `also` unless that is 0. Returns its pid, or -1,
 * after which the journal's last record has to serve. Any thread. */
pid_t witness_start(const struct shelf *shelf, unsigned flags, pid_t also);
void witness_dismiss(pid_t witness);
