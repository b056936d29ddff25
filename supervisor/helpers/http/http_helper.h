/* http_helper.h - the helper that holds the secrets and the key of the run's certificate authority,
 * and parses all that an inspected connection carries. net/inspect/inspect.h is the supervisor's
 * side. It is started with helper_start_now, and a struct http_setup as the argument. */
#pragma once

#include "policies/policy.h"
#include "share/base/host_name.h"
#include "supervisor/core/helper.h"

/* A message's id names one connection. */
enum http_message_type {
    /* To the helper. */
    HTTP_CLIENT, /* a struct http_client; with the run's socket */
    HTTP_SERVER, /* with the server's socket, or without if the dial failed */
    HTTP_ALLOW,
    HTTP_DENY, /* the reason */

    /* To the supervisor. The first is JSON: `placeholders` in the settings' order, `credentials`
     * with the `file`, `host`, `port` and `form` of each, and `authority` and `trusted` as PEM. */
    HTTP_READY,
    HTTP_CREDENTIAL, /* a struct http_credential_report */

    /* These carry a method, a path and a reason, with NULs between. */
    HTTP_DECIDE,  /* a request's method and path */
    HTTP_HANG_UP, /* the client has stopped sending while its request is being decided */
    HTTP_REDIAL,  /* the server has hung up meanwhile */
    HTTP_REFUSED, /* the reason; method and path may be empty */
    HTTP_CLOSED,
};

struct http_client {
    char host[MAX_HOST_NAME + 1];
    uint16_t port;
    bool local;    /* the server may have secrets over plain HTTP */
    bool optional; /* no line names the host, so what is not HTTP or TLS passes unread */
    bool entitled; /* the user has allowed the host, so it gets their credentials for it */
};

/* A request with that credential's placeholder has been sent. */
struct http_credential_report {
    uint32_t index; /* in `credentials` */
    uint32_t withheld;
};

struct http_setup {
    const struct policy *policy;
    const struct string_list *credential_files; /* resolved paths */
    const char *workspace;
    struct http_process *self; /* NULL; the helper keeps its state here */
};

extern const struct helper_spec http_helper;
