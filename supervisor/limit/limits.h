/* limits.h - enforces a run's `limit` lines, except those for bandwidth and the journal. */
#pragma once

#include "policies/policy.h"
#include "policies/settings.h"
#include "supervisor/core/notices.h"
#include "supervisor/process/pause.h"
#include "supervisor/sandbox/sandbox.h"
#include <sys/stat.h>

struct limits;

/* Call it before the command is released and before the supervisor drops its capabilities; the run
 * is then init and its one child. Fails rather than ignore a limit. *limits stays NULL where none
 * is set, and the other calls accept that. */
int limits_apply(const struct settings *settings, struct sandbox *sandbox, struct pause *pause,
                 const struct notices *notices, struct limits **applied, struct error *error);

/* Puts a command that joins the run under the same limits, before it is released. */
int limits_join(struct limits *limits, pid_t command, struct error *error);

/* Starts the thread that watches them. */
int limits_start(struct limits *limits, struct error *error);

/* After the run's processes are gone. */
void limits_stop(struct limits *limits);

/* The broker has opened a regular file for the run to write; fd stays the caller's. Returns
 * -EDQUOT once the disk limit is reached. Any thread. */
int limits_note_write(struct limits *limits, int fd);

/* The broker has removed or replaced a name of a file; info is from before that. Any thread. */
void limits_note_unlink(struct limits *limits, const struct stat *info);

/* Whether the sandbox must trap fork, vfork and clone, since nothing else here can hold the run to
 * its `limit processes`. */
bool limits_trap_forks(const struct settings *settings);

/* That thread is about to make a process or thread. Returns 0 or -EAGAIN. Any thread. */
int limits_admit_process(struct limits *limits, pid_t thread);

/* A line for each limit that is set, saying what would enforce it here. */
void limits_describe(const struct settings *settings, struct string_list *lines);
