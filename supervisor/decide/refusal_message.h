/* refusal_message.h - the line that tells a refused process, and the model behind it, why. Any
 * thread. */
#pragma once

#include "supervisor/decide/decide.h"

struct refusals;

struct refusals *refusals_new(void);

/* Best effort: it never blocks, and no stream gets the same line twice. */
void refusal_tell(struct refusals *refusals, struct process *process, const struct request *request,
                  const struct ruling *ruling);
