/* refusals.h - the last few refused connects, so that a client which goes on to a name's other
 * address, or tries again at once, does not ask twice. Any thread. */
#pragma once

#include "supervisor/queue/gate.h"

struct refusals;

struct refusals *refusals_new(struct gate *gate);

/* family is that of the address which the client asked for. */
void refusals_note(struct refusals *refusals, struct process *process,
                   const struct request *request, int family, enum decider by);

/* Whether the request repeats one that was just refused, and nothing has allowed it since. It is
 * then dealt with, and the caller fails with EACCES. */
bool refusals_repeat(struct refusals *refusals, struct process *process,
                     const struct request *request, int family);
