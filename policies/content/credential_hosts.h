/* credential_hosts.h - the host that a credential in a file belongs to. It goes by the text alone,
 * so the answer is the same under any name of the file. No I/O. Any thread. */
#pragma once

#include "policies/redact/redact.h"

#include <stdint.h>

/* No credential in a larger file is used for its host. */
enum { MAX_CREDENTIAL_FILE = 1 << 20 };

enum credential_form {
    CREDENTIAL_UNBOUND,
    CREDENTIAL_TOKEN,        /* npm's _authToken and _auth, or git's http.URL.extraHeader */
    CREDENTIAL_NPM_PASSWORD, /* in base64 */
    CREDENTIAL_GH_TOKEN,     /* also for the API's names below the host */
    CREDENTIAL_URL_USER,     /* this and the next are percent-encoded */
    CREDENTIAL_URL_PASSWORD,
    CREDENTIAL_NETRC_LOGIN,
    CREDENTIAL_NETRC_PASSWORD,
};

struct credential_host {
    enum credential_form form;
    char *name;    /* a clean name or an address; NULL if it is unbound */
    uint16_t port; /* 0 if the format has none */
    size_t entry;  /* the same for a user name and its password, and for no others */
};

/* Corrects what redact_find gave, and returns the new count. It adds the secrets that only netrc's
 * grammar reveals, and separates a URL's user from its password, so that clients still see both. */
size_t credential_spans_refine(const char *text, struct redact_span **spans, size_t count);

/* One for each span. Free them with credential_hosts_free. */
struct credential_host *credential_hosts_find(const char *text, const struct redact_span *spans,
                                              size_t count);
void credential_hosts_free(struct credential_host *hosts, size_t count);

bool credential_hosts_equal(const struct credential_host *one, const struct credential_host *other);
