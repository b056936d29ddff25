/* advice.h - lines for what cannot work in a run and would fail with no hint of why: sudo,
 * containers, a second sandbox and the display. Advice decides nothing. Broker threads. */
#pragma once

#include "supervisor/broker/serve/call.h"

/* Whether advice_on_exec needs the new program's environment. */
bool advice_needs_environment(const char *invoked);

/* The caller is about to start that program. */
void advice_on_exec(struct call *call, const char *invoked, const struct string_list *argv,
                    const struct string_list *environment);

/* The caller could not connect to the Unix socket at that path. */
void advice_on_failed_connect(struct call *call, const char *path, int result);
