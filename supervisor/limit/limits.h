/* limits.h - holds the whole run to its `limit` lines, bandwidth and the journal apart. */
#pragma once

#include "supervisor/decide/parts.h"

#include <sys/stat.h>

/* Call before the command is released, while the supervisor still has its capabilities; the run is
 * then init and its one child. Fails rather than ignore a limit. Sets parts->limits, which stays
 * NULL where none is set; the other calls take that. */
int limits_start(struct parts *parts, struct error *error);

/* After the run's processes are gone. */
void limits_stop(struct limits *limits);

/* The broker has opened a regular file for the run to write; fd stays the caller's. Returns
 * -EDQUOT once the disk limit is reached. Any thread. */
int limits_note_write(struct limits *limits, int fd);

/* The broker has removed or replaced a name of the file that facts described before. Any thread. */
void limits_note_unlink(struct limits *limits, const struct stat *facts);

/* Whether the sandbox must trap fork, vfork and clone, since nothing else here can hold the run to
 * its `limit processes`. */
bool limits_trap_forks(const struct settings *settings);

/* That thread is about to make a process or thread. Returns 0 or -EAGAIN. Any thread. */
int limits_admit_process(struct limits *limits, pid_t thread);

/* A line for each limit that is set, saying what would enforce it here. */
void limits_describe(const struct settings *settings, struct string_list *lines);
