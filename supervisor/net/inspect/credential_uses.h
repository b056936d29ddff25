/* credential_uses.h - the supervisor's view of the credentials that the HTTP helper has found in
 * the user's files: their hosts and files, and no value. Loop thread only. */
#pragma once

#include "share/base/json.h"
#include "supervisor/core/notices.h"
#include "supervisor/helpers/http/http_helper.h"

struct credential_uses {
    struct string_list files;
    struct credential_use *items;
    size_t count;
};

/* From the helper's first message. False if no honest helper could have sent it. */
bool credential_uses_read(struct credential_uses *uses, struct json_object *ready);
void credential_uses_release(struct credential_uses *uses);

bool credential_uses_cover(const struct credential_uses *uses, const char *host, uint16_t port);

/* What to tell a person who is asked about the request, with another warning after it; or NULL.
 * The request's host may be a pattern. The caller frees the result. */
char *credential_uses_warning(const struct credential_uses *uses, const struct request *request,
                              const char *other);

/* Takes an HTTP_CREDENTIAL message, and announces it if it is the first of its kind. */
bool credential_uses_announce(struct credential_uses *uses, const struct message *message,
                              const char *host, uint16_t port, const struct notices *notices);

/* Whether the process runs a program that reads such files and trusts the run's authority. Others
 * gain nothing from inspection, and those with a trust store of their own would fail. This is no
 * barrier: a run can give a program any name. */
bool credential_uses_by_process(pid_t pid);
