/* staging.h - guarded files that the run has opened for writing. The run writes to a copy with no
 * name. Once nothing can write to that any more, it is judged (review.h), and only then takes the
 * name.
 *
 * A process that closes the descriptor it was given waits there, and gets the result. A shell
 * closes only duplicates, which is not trapped; then every later call of the run waits instead.
 * Broker threads, except where noted. */
#pragma once

#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/broker/serve/call.h"

struct staging;
struct staged_file;

struct staging *staging_new(struct broker *broker);

/* Whether no file is staged. */
bool staging_is_idle(const struct staging *staging);

/* Before each call: waits while a write that the run believes done is being judged. */
int staging_wait(struct call *call);

/* What the run may see of the file. With VIEW_NONE the copy holds the real content, and every other
 * open of it must be for writing only. */
enum staged_view { VIEW_ALL, VIEW_MASKED, VIEW_NONE };

/* Serves an open for writing with a staged copy of the file. */
int staging_open(struct call *call, const struct resolved *at, const struct request *request,
                 int flags, mode_t mode, enum staged_view view);

int staging_close(struct call *call);

/* As install_fd, under one of the watched numbers if one is free. */
int staging_install_watched_fd(struct call *call, int fd, int flags);

/* Points a lookup's result at the staged copy, if it names one or a file that has one, and sets
 * *held. Such a result is anonymous, and stays open until staging_release. With `below`, the call
 * moves or removes what it finds. Returns 0, or as a serve function does. */
int staging_redirect(struct call *call, struct resolved *at, bool below, struct staged_file **held);
void staging_release(struct staged_file **held);

bool staging_is_unreadable(const struct staged_file *held);

/* Drops a held copy whose name is being removed. Returns whether a real file has that name. */
bool staging_discard(struct staged_file *held);

/* Loop thread. The run's processes are gone: calls done there once every copy has been judged. */
void staging_finish(struct staging *staging, void (*done)(void *data), void *data);

/* Drops every copy, and withdraws their questions. Any thread. */
void staging_discard_all(struct staging *staging);

/* Whether a write of the run's first process was refused after that had gone on. Any thread. */
bool staging_refused_first_process(const struct staging *staging);

/* The same for any process. */
bool staging_refused_untold(const struct staging *staging);
