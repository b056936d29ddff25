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

/* A `decline` rule has kept the caller from making a file. Git's `store` helper rewrites its file
 * after every login, and would print a fatal error that git itself ignores. So it loses its
 * standard error. */
void advice_on_declined_create(struct call *call);

/* Whether the path is that of the temporary file through which zsh renews its cache of completions.
 * zsh prints an error for each line that it cannot write there. So where a rule declines the file,
 * zsh gets /dev/null, and the rename that follows succeeds without effect. */
bool advice_is_zsh_dump(const char *path);
