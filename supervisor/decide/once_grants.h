/* once_grants.h - `once` answers, which cover a target for the process that asked. Any thread. */
#pragma once

#include "supervisor/decide/decide.h"

/* Appends a key that is equal for requests that count as one question. */
void request_add_key(struct buffer *key, const struct request *request);

/* Stores an answer. One about a folder that is being created or recursed into covers what is below
 * it, and one about a command covers a single start. */
void once_grant_add(struct process *process, const struct request *question, bool below,
                    const struct ruling *answer);

/* Turns a ruling of VERDICT_ASK into the answer that covers it, if there is one. */
bool once_grant_apply(struct process *process, const struct request *request,
                      struct ruling *ruling);
