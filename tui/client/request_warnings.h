/* request_warnings.h - the warnings that a live question would have, for a request that comes from
 * no live run. That includes the user's credential for a host. */
#pragma once

#include "supervisor/net/inspect/credential_uses.h"
#include "supervisor/rules/rulebook.h"

/* A zeroed struct knows of no credential. */
struct request_warnings {
    struct credential_uses credentials;
    bool files_read; /* a job reads them when a host is first asked about */
};

#define AUTO_REQUEST_WARNINGS AUTO(request_warnings_release)

void request_warnings_open(struct request_warnings *warnings, const struct rulebook *book,
                           const struct policy *policy);
void request_warnings_release(struct request_warnings *warnings);

/* Whether allowing that connection lets a run use a credential of the user's. */
bool request_warnings_have_credential(struct request_warnings *warnings,
                                      const struct request *request);

/* NULL if there is none. The caller frees it. */
char *request_warnings_text(struct request_warnings *warnings, const struct request *request);

/* Sets the object's `warning` to that. */
void request_warnings_set(struct request_warnings *warnings, const struct request *request,
                          struct json_object *object);
