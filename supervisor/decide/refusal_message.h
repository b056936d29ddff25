/* refusal_message.h - the line that tells a refused process, and the model behind it, why. Any
 * thread. */
#pragma once

#include "supervisor/decide/decide.h"

struct refusal_messages;

struct refusal_messages *refusal_messages_new(void);

/* Best effort: it never blocks, and no stream gets the same line twice. */
void refusal_message_send(struct refusal_messages *refusals, struct process *process, int fd,
                          const struct request *request, const struct ruling *ruling);
