/* rewrite.h - turns the head of a run's request into what the rules see and what its server gets.
 * Pure logic. */
#pragma once

#include "supervisor/helpers/http/host_credentials.h"
#include "supervisor/helpers/http/http_message.h"
#include "supervisor/helpers/http/mask.h"
#include "supervisor/helpers/http/secrets.h"

/* Where a connection leads. */
struct http_origin {
    const char *host;
    const struct secrets *secrets; /* all of the run's */
    bool confidential;             /* TLS, or a server of the host's on its loopback */

    const struct host_credentials *credentials; /* all of the run's, or NULL */
    uint16_t port;
    bool entitled; /* else a header with such a credential's placeholder is left out */
};

struct outgoing {
    struct buffer path;         /* normal, without the query */
    struct string_list methods; /* the request's own, and any that it asks to be taken for */
    struct buffer head;         /* with the secrets in it */
    const struct host_credential *credential; /* whose placeholder it has, or NULL */
    bool websocket;
    bool last; /* nothing may follow it on this connection */
};

/* Returns NULL, or why the request is refused. Sets the mask up for the response. */
const char *rewrite_request(const struct http_origin *origin, const struct http_message *request,
                            struct outgoing *outgoing, struct mask *mask);

/* Adds the end of a chunked body, without trailers that could change what was allowed. */
void rewrite_trailers(const struct http_message *request, struct buffer *out);

void outgoing_release(struct outgoing *outgoing);
