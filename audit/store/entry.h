/* entry.h - one row of the history as it is stored. For audit/ alone. */
#pragma once

#include "audit/store/statements.h"
#include "policies/request.h"
#include "share/base/json.h"

/* What an entry is, a bit for each fact, so that a filter is a few masks and a block's summary is
 * their union. The bits are a stored format, and so is the order of the enums in request.h. */
#define FACT_KIND(kind) (INT64_C(1) << (kind))
#define FACT_DECISION INT64_C(0xff)
#define FACT_NOTE (INT64_C(1) << 8)
#define FACT_RULE (INT64_C(1) << 9)
#define FACT_RUN (INT64_C(1) << 10)
#define FACT_PRUNE (INT64_C(1) << 11)
#define FACT_COMMAND (INT64_C(1) << 12) /* these two come with no other bit */
#define FACT_OUTCOME (INT64_C(1) << 13)
#define FACT_DENY (INT64_C(1) << 14)
#define FACT_ALLOW (INT64_C(1) << 15)
#define FACT_BY(decider) (INT64_C(1) << (16 + (decider)))
#define FACT_NOTABLE (INT64_C(1) << 21)
#define FACT_SENSITIVE (INT64_C(1) << 22)
#define FACT_SECRET (INT64_C(1) << 23)
#define FACT_DIRECTORY (INT64_C(1) << 24)
#define FACT_SCRATCH (INT64_C(1) << 25)
#define FACT_ARRIVING (INT64_C(1) << 26)
#define FACT_WRITABLE (INT64_C(1) << 27)
#define FACT_TAINTED (INT64_C(1) << 28)
#define FACT_REDACTED (INT64_C(1) << 29)
#define FACT_OP(op) (INT64_C(1) << (30 + (op)))
#define FACT_FROM_OUTSIDE (INT64_C(1) << 62) /* a note that no supervisor wrote */

/* These are links of the ledger, the chain over the runs; all others are links of their run's. */
#define FACT_LEDGER (FACT_RULE | FACT_RUN | FACT_PRUNE | FACT_FROM_OUTSIDE)
#define FACT_AUTOMATIC (FACT_BY(BY_RULE) | FACT_BY(BY_DEFAULT))
#define FACT_ASKED (FACT_BY(BY_PERSON) | FACT_BY(BY_TIMEOUT) | FACT_BY(BY_UNATTENDED))

/* What people look for, which lies thinly spread among the reads. */
#define FACT_HELD                                                                                  \
    (FACT_DENY | FACT_ASKED | FACT_SENSITIVE | FACT_SECRET | FACT_NOTE | FACT_RULE | FACT_RUN |    \
     FACT_PRUNE)
#define FACT_OUTWARD                                                                               \
    (FACT_KIND(KIND_EXEC) | FACT_KIND(KIND_CONNECT) | FACT_KIND(KIND_HTTP) | FACT_OP(OP_EXEC) |    \
     FACT_OP(OP_OUTSIDE) | FACT_OP(OP_CONNECT) | FACT_OP(OP_REQUEST))

struct entry {
    int64_t id;
    int64_t facts;
    int64_t run;
    int64_t time_ms;
    int64_t seq; /* its place in its chain, from 1 */
    int64_t pid;
    int64_t ref; /* a command's serial, or the asker's; of an outcome, its decision's seq */
    int64_t count;
    int64_t link;
    int64_t rule_id;
    const char *rule; /* may be NULL, as may all the text */
    const char *rule_origin;
    const char *result;
    const char *target;
    const char *extra; /* a JSON object with whatever most entries lack */
};

/* For entry_read; FROM entry e, with ENTRY_RULE joined. */
#define ENTRY_COLUMNS                                                                              \
    "e.id, e.facts, e.run, e.time_ms, e.seq, e.pid, e.ref, e.count, e.link, t.saved, t.line,"      \
    " t.origin, e.result, e.target, e.extra"
#define ENTRY_RULE " LEFT JOIN rule_text t ON t.id = e.rule "

/* The text is borrowed from the statement's row. */
void entry_read(sqlite3_stmt *statement, struct entry *entry);

/* Appends the entry and its text; entry_unpack points into those bytes and returns their number. */
void entry_pack(struct buffer *out, const struct entry *entry);
size_t entry_unpack(const char *bytes, struct entry *entry);

/* NULL if it has none. The caller releases it. */
struct json_object *entry_extra(const struct entry *entry);

/* These leave out NULL and 0, and make the object when the first field comes. */
void extra_set_text(struct json_object **extra, const char *key, const char *text);
void extra_set_int(struct json_object **extra, const char *key, int64_t value);

/* Borrowed from the object; NULL for NULL. */
const char *extra_text(struct json_object *extra);

/* The reverse of shell_join. */
void entry_unquote(const char *line, struct string_list *words);
