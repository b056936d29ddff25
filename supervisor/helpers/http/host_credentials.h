/* host_credentials.h - the credentials of the user's settings files that belong to a host, and how
 * one takes its placeholder's place in a request. Only the helper has the values. No I/O. */
#pragma once

#include "policies/content/credential_hosts.h"
#include "share/base/json.h"
#include "supervisor/helpers/http/mask.h"

struct host_credential {
    struct credential_host host;
    size_t file;
    bool in_workspace; /* so a run may have planted it */
    char *placeholder; /* as a masked read shows it */
    char *value;       /* as a client would send it */
};

struct host_credentials {
    struct host_credential *items;
    size_t count;
};

/* Adds those of one file, up to MAX_HOST_CREDENTIALS. path is the resolved one. */
void host_credentials_add(struct host_credentials *credentials, size_t file, const char *path,
                          const struct buffer *content);
void host_credentials_release(struct host_credentials *credentials);

/* Adds their hosts and files to the report, and no value. */
void host_credentials_describe(const struct host_credentials *credentials,
                               struct json_object *report);

enum { MAX_HOST_CREDENTIALS = 256 };

/* Whether a connection is one for a credential's host and port. Any thread. */
bool credential_host_covers(const struct credential_host *owner, const char *host, uint16_t port);

/* If an Authorization header's value has the placeholder of a credential for that host: appends the
 * real value, sets the mask up to hide it, and returns the credential. Otherwise NULL.
 *
 * A request gets one entry of one file, and none from the workspace if the mask hides anything
 * already. If a planted value were masked beside a real one, an overlap would confirm a guess. */
const struct host_credential *
host_credentials_substitute(const struct host_credentials *credentials, const char *host,
                            uint16_t port, const char *header, struct buffer *real,
                            struct mask *mask);
