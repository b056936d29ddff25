/* inspect.h - reads the requests to hosts that a `secret` or `http` line names, or that the user's
 * files hold a credential for, in a confined helper process. Loop thread only. */
#pragma once
#include "supervisor/net/inspect/request_check.h"
#include "supervisor/sandbox/plan/plan.h"

struct inspector;

struct inspector *inspector_new(const struct notices *notices);

/* Starts the helper, which fetches the secrets; and adds their placeholders and the trust in the
 * run's own CA to the plan. No secret's value is in this process's memory afterwards beyond what
 * its environment holds. It does nothing without such lines or credential files. Call it before any
 * thread exists. */
int inspector_plan(struct inspector *inspector, struct http_setup setup, struct plan *plan,
                   struct error *error);

/* Before the first connection. */
void inspector_start(struct inspector *inspector, struct request_check_deps deps);
void inspector_stop(struct inspector *inspector);

/* Whether that process's connection is to be inspected for a credential from the user's files. */
bool inspector_has_credential(const struct inspector *inspector, struct process *process,
                              const char *host, uint16_t port);

/* Adds what allowing the request would give the run to a warning, which may be NULL. Returns NULL
 * if there is nothing to say. The caller frees the text. */
char *inspector_warning(const struct inspector *inspector, const struct request *request,
                        const char *warning);

/* Takes over both ends of an allowed, connected TCP stream, from which nothing has been read. The
 * relay passes one end of a socket pair as server and goes on relaying the other, so that it still
 * counts, limits and can close the connection. A local server is on the host's loopback and is not
 * the run's, so it needs no TLS for a secret. */
void inspector_take(struct inspector *inspector, struct process *process,
                    const struct http_client *about, int client, int server);
