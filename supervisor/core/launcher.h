/* launcher.h - the process that starts other processes for the supervisor, which cannot exec and
 * has threads. It is forked first of all, so it is not confined, and its memory holds no rules and
 * no history. It reads nothing but the supervisor's messages, and ends with the supervisor. Loop
 * thread only. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"
#include "supervisor/core/channel.h"
#include "supervisor/core/notices.h"

struct launcher;

/* Forks, so no other thread may exist. */
int launcher_start(const struct notices *notices, struct launcher **launcher, struct error *error);
void launcher_stop(struct launcher *launcher);

/* The session of the launcher and of all that launcher_fork makes. */
pid_t launcher_session(const struct launcher *launcher);

/* Those that it was started with. Any thread. */
const struct notices *launcher_notices(const struct launcher *launcher);

struct launch {
    const char *program; /* a path */
    const struct string_list *argv;
    const struct string_list *variables; /* NAME=VALUE, added to the user's environment; or NULL */
    int fds[IO_MAX_FDS];                 /* become descriptors 1, 2 and so on */
    size_t fd_count;
};

/* result is 0 with an exit status (128+N for a signal), or -errno if there is no status. */
typedef void launch_ended(int result, int status, void *data);

/* Runs a program with the user's rights, in / and in a session of its own. It takes over the
 * descriptors. ended is called once, perhaps from within this call. */
void launcher_spawn(struct launcher *launcher, const struct launch *launch, launch_ended *ended,
                    void *data);

/* The launcher is a copy of this process as it was at launcher_start. So the next two take pointers
 * to functions, and to data that was in place by then. */

/* Makes a child of the supervisor that runs main, which must not return. Takes over fd. */
int launcher_fork(struct launcher *launcher, void (*main)(int fd, const void *data), int fd,
                  const void *data);

/* Calls the function in the launcher, and waits for its text, which the caller frees. NULL if it
 * gives none or the launcher has gone. */
char *launcher_call(struct launcher *launcher, char *(*function)(void *data), void *data);
