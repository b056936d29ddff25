/* crash_marker.h - a small process that writes a journal's end record if the writer is killed.
 * The record's time separates the writer's last changes from those that somebody else made
 * afterwards. Any thread. */
#pragma once

#include "audit/undo/journal_dir.h"

/* The process waits for this one to exit, and then briefly for `also` unless that is 0. Returns
 * its pid, or -1, in which case the time of the journal's last record is used instead. */
pid_t crash_marker_start(const struct journal_dir *journal, unsigned flags, pid_t also);
void crash_marker_stop(pid_t marker);
