/* verify.h - checks the hash chains, indexes and schema, to show that the history is as it was
 * written. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/audit_open.h"

struct audit_check {
    int64_t entries;
    int64_t runs;
    int64_t live_runs;
    int64_t unpruned; /* rows that an interrupted prune has left, which are not checked */
    char head[88];    /* ID:HASH, a digest of everything up to that id */
};

/* -EBADMSG names the first thing that is wrong. kept is a head from an earlier check, or NULL;
 * -EINVAL if it is malformed. */
int audit_verify(struct audit *audit, const char *kept, struct audit_check *check,
                 struct error *error);
