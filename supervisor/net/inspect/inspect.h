/* inspect.h - reads the requests to hosts that a `secret` or `http` line names, in a confined
 * helper process. Loop thread only. */
#pragma once
#include "supervisor/net/inspect/request_check.h"
#include "supervisor/sandbox/plan/plan.h"

struct inspector;

struct inspector *inspector_new(const struct notices *notices);

/* Starts the helper, which fetches the secrets; and adds their placeholders and the trust in the
 * run's own CA to the plan. No secret's value is in this process's memory afterwards beyond what
 * its environment holds. It does nothing without such lines. Call it before any thread exists. */
int inspector_plan(struct inspector *inspector, const struct policy *policy, struct plan *plan,
                   struct error *error);

/* Before the first connection. */
void inspector_start(struct inspector *inspector, struct request_check_deps deps);
void inspector_stop(struct inspector *inspector);

/* Takes over both ends of an allowed, connected TCP stream, from which nothing has been read, to a
 * host that a `secret` or `http` line names. The relay passes one end of a socket pair as server
 * and goes on relaying the other, so that it still counts, limits and can close the connection.
 * local: the server is on the host's loopback and is not the run's, so it needs no TLS for a
 * secret. */
void inspector_take(struct inspector *inspector, struct process *process, const char *host,
                    uint16_t port, bool local, int client, int server);
