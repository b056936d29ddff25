/* inspect.h - reads the requests to hosts that a `secret` or `http` line names, in a confined
 * helper process. Loop thread only. */
#pragma once

#include "supervisor/decide/parts.h"

/* Fetches the secrets, and adds their placeholders and the trust in the run's own CA to the plan.
 * No secret's value is in this process's memory afterwards beyond what its environment holds. Sets
 * parts->http, and costs next to nothing without such lines. Call it before any thread exists. */
int http_plan(struct parts *parts, const struct policy *policy, struct plan *plan,
              struct error *error);
int http_start(struct parts *parts, struct error *error);
void http_stop(struct http *http);

/* Takes over both ends of an allowed, connected TCP stream, from which nothing has been read, to a
 * host that a `secret` or `http` line names. The relay passes one end of a socket pair as server
 * and goes on relaying the other, so that it still counts, limits and can close the connection.
 * local: the server is on the host's loopback and is not the run's, so it needs no TLS for a
 * secret. */
void http_inspect(struct http *http, struct process *process, const char *host, uint16_t port,
                  bool local, int client, int server);
