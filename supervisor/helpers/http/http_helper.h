/* http_helper.h - the helper that holds the secrets and the key of the run's certificate authority,
 * and parses all that an inspected connection carries. net/inspect/inspect.h is the supervisor's
 * side. It is started with helper_start_now, and a struct http_setup as the argument. */
#pragma once

#include "policies/policy.h"
#include "supervisor/core/helper.h"

/* A message's id names one connection. */
enum http_message_type {
    /* To the helper. */
    HTTP_CLIENT,       /* the host; with the run's socket */
    HTTP_LOCAL_CLIENT, /* the same, to a server that may have secrets over plain HTTP */
    HTTP_SERVER,       /* with the server's socket, or without if the dial failed */
    HTTP_ALLOW,
    HTTP_DENY, /* the reason */

    /* To the supervisor. All but the first carry a method, a path and a reason, with NULs between.
     */
    HTTP_READY,  /* JSON: `placeholders` in the settings' order, `authority` and `trusted` as PEM */
    HTTP_DECIDE, /* a request's method and path */
    HTTP_HANG_UP, /* the client has stopped sending while its request is being decided */
    HTTP_REDIAL,  /* the server has hung up meanwhile */
    HTTP_REFUSED, /* the reason; method and path may be empty */
    HTTP_CLOSED,
};

struct http_setup {
    const struct policy *policy;
    struct http_process *self; /* NULL; the helper keeps its state here */
};

extern const struct helper_spec http_helper;
