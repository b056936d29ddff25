/* entry.h - one row of the history as it is stored in the `entry` table. The history has one
 * hash chain per run, and one more, the ledger, for what outlives a run: starts, ends, rule
 * changes and prunes. Internal to audit/. Any thread. */
#pragma once

#include "audit/store/db.h"
#include "policies/request.h"
#include "share/base/json.h"

/* An entry's flags, stored in the column `facts`. With a bit for each property, a filter is a
 * few masks. The bits are a stored format, and so is the order of the enums in request.h. Bits 56
 * to 60 are free. */
#define ENTRY_KIND(kind) (INT64_C(1) << (kind))
#define ENTRY_DECISION INT64_C(0xff)
#define ENTRY_NOTE (INT64_C(1) << 8)
#define ENTRY_RULE (INT64_C(1) << 9)
#define ENTRY_RUN (INT64_C(1) << 10)
#define ENTRY_PRUNE (INT64_C(1) << 11)
#define ENTRY_COMMAND (INT64_C(1) << 12) /* these two come with no other bit */
#define ENTRY_OUTCOME (INT64_C(1) << 13)
#define ENTRY_DENY (INT64_C(1) << 14)
#define ENTRY_ALLOW (INT64_C(1) << 15)
#define ENTRY_BY(decider) (INT64_C(1) << ((decider) == BY_WITHDRAWN ? 50 : 16 + (decider)))
#define ENTRY_NOTABLE (INT64_C(1) << 21)
#define ENTRY_SENSITIVE (INT64_C(1) << 22)
#define ENTRY_SECRET (INT64_C(1) << 23)
#define ENTRY_DIRECTORY (INT64_C(1) << 24)
#define ENTRY_SCRATCH (INT64_C(1) << 25)
#define ENTRY_ARRIVING (INT64_C(1) << 26)
#define ENTRY_WRITABLE (INT64_C(1) << 27)
#define ENTRY_TAINTED (INT64_C(1) << 28)
#define ENTRY_REDACTED (INT64_C(1) << 29)
#define ENTRY_OP(op) (INT64_C(1) << (30 + (op))) /* up to bit 49 */
#define ENTRY_PROMPT (INT64_C(1) << 51)          /* these four come with no other bit */
#define ENTRY_TURN_END (INT64_C(1) << 52)
#define ENTRY_STEP (INT64_C(1) << 53)
#define ENTRY_STEP_END (INT64_C(1) << 54)
#define ENTRY_SYSTEM (INT64_C(1) << 55)
#define ENTRY_REPEAT (INT64_C(1) << 61)       /* only in a batch; see batch.h */
#define ENTRY_FROM_OUTSIDE (INT64_C(1) << 62) /* a note that no supervisor wrote */

/* Entries with any of these flags are in the ledger's chain; all others are in their run's. */
#define ENTRY_LEDGER (ENTRY_RULE | ENTRY_RUN | ENTRY_PRUNE | ENTRY_FROM_OUTSIDE)
#define ENTRY_PROMPT_OR_STEP (ENTRY_PROMPT | ENTRY_TURN_END | ENTRY_STEP | ENTRY_STEP_END)
#define ENTRY_AUTOMATIC (ENTRY_BY(BY_RULE) | ENTRY_BY(BY_DEFAULT))
#define ENTRY_ASKED                                                                                \
    (ENTRY_BY(BY_PERSON) | ENTRY_BY(BY_TIMEOUT) | ENTRY_BY(BY_UNATTENDED) | ENTRY_BY(BY_WITHDRAWN))

/* Whether it is a read that a rule or default allowed, and not of a secret. */
static inline bool entry_is_routine(int64_t flags)
{
    return (flags & (ENTRY_KIND(KIND_READ) | ENTRY_NOTABLE)) == ENTRY_KIND(KIND_READ);
}

struct audit_entry {
    int64_t id;
    int64_t flags;
    int64_t run;
    int64_t time_ms;
    int64_t seq; /* its place in its chain, from 1 */
    int64_t pid;
    int64_t ref; /* the serial of the command, or of the one that asked; for an outcome, its
                    decision's seq; for a prompt, a step or their end, its number */
    int64_t count;
    int64_t link; /* see hash_chain.h */
    int64_t step; /* that it belongs to, or 0 */
    int64_t rule_id;
    const char *rule; /* may be NULL, as may all the text */
    const char *rule_origin;
    const char *result;
    const char *target;
    const char *extra; /* a JSON object with the fields that have no column */
};

/* For entry_read; FROM entry e, with SQL_JOIN_RULE joined. */
#define SQL_ENTRY_COLUMNS                                                                          \
    "e.id, e.facts, e.run, e.time_ms, e.seq, e.pid, e.ref, e.count, e.link, e.step, t.saved,"      \
    " t.line, t.origin, e.result, e.target, e.extra"
#define SQL_JOIN_RULE " LEFT JOIN rule_text t ON t.id = e.rule "

/* The text is borrowed from the statement's row. */
void entry_read(sqlite3_stmt *statement, struct audit_entry *entry);

/* Appends the entry and its text; entry_unpack points into those bytes and returns their number. */
void entry_pack(struct buffer *out, const struct audit_entry *entry);
size_t entry_unpack(const char *bytes, struct audit_entry *entry);

/* For bytes from a file: whether they are a series of whole packed entries. */
bool entry_check_packed(const char *bytes, size_t size);

/* NULL if it has none. The caller releases it. */
struct json_object *entry_extra(const struct audit_entry *entry);

/* These skip a value of NULL or 0, and create *extra when the first field is set. */
void extra_set_text(struct json_object **extra, const char *key, const char *text);
void extra_set_int(struct json_object **extra, const char *key, int64_t value);

/* The object as JSON text, which the object owns; NULL for NULL. */
const char *extra_text(struct json_object *extra);

/* The reverse of shell_join. */
void entry_unquote(const char *line, struct string_list *words);
