/* limits.h - holds the whole run to its `limit` lines, bandwidth and the journal apart. */
#pragma once

#include "supervisor/queue/parts.h"

/* Call before the command is released, while the supervisor still has its capabilities; the run is
 * then init and its one child. Fails rather than ignore a limit. Sets parts->limits. */
int limits_start(struct parts *parts, struct error *error);

/* After the run's processes are gone. */
void limits_stop(struct limits *limits);

/* The broker has opened a regular file for the run to write; fd stays the caller's. Returns
 * -EDQUOT once the disk limit is reached. Any thread. */
int limits_note_write(struct limits *limits, int fd);

/* A line for each limit that is set, saying what would enforce it here. */
void limits_describe(const struct settings *settings, struct words *lines);
