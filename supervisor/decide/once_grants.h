/* once_grants.h - `once` answers, which cover a target for the process that asked. Any thread. */
#pragma once

#include "supervisor/decide/decide.h"

/* Appends a key that is equal for requests that count as one question. */
void request_add_key(struct buffer *key, const struct request *request);

/* Stores an answer. One about a folder that is being created or recursed into covers what is below
 * it, and one about a command covers a single start. */
void once_grant_add(struct process *process, const struct request *question, bool below,
                    const struct ruling *answer);

/* The answer for the first folder that a command makes also covers the commands that it starts, as
 * `git worktree add` leaves the checkout to one. Guards hold there as in any allowed folder.
 * Returns the id of that answer if the request is within such a folder, else 0. process may be
 * NULL. */
int64_t once_grant_of_new_folder(struct process *process, const struct request *request);

/* Turns a ruling of VERDICT_ASK into the answer that covers it, if there is one. */
bool once_grant_apply(struct process *process, const struct request *request,
                      struct ruling *ruling);
