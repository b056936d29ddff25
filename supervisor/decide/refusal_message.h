/* refusal_message.h - the line that tells a refused process, and the model behind it, why; and the
 * list of those lines for the end of a run that fails. Any thread. */
#pragma once

#include "supervisor/decide/decide.h"

struct refusal_messages;

struct refusal_messages *refusal_messages_new(void);

/* Best effort: it never blocks, and no stream gets the same line twice. */
void refusal_message_send(struct refusal_messages *refusals, struct process *process, int fd,
                          const struct request *request, const struct ruling *ruling);

/* The same for a line that says what to do about something that cannot work in a run. */
void refusal_message_advise(struct refusal_messages *refusals, struct process *process, int fd,
                            const char *advice);

/* The latest different lines under a heading that starts with why, safe for a terminal; NULL if
 * there were none. The caller frees it. */
char *refusal_messages_list(struct refusal_messages *refusals, int64_t run, const char *why);

/* After a refusal, a search of PATH goes on and finds the same file again in /bin and /usr/bin.
 * Returns whether this refused request is such a repeat. */
bool refusal_repeats_path_search(struct process *process, const struct request *request);
