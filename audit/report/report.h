/* report.h - summarises what a run did, as lists of the objects that `report --json` prints.
 * Call from the thread that is using the connection. */
#pragma once

#include "audit/query/query.h"
#include "audit/report/counted_list.h"

/* Each connection is checked against every secret, up to this many. Later secrets share the last
 * one's list, which may overstate what was sent but never understates it. */
enum { MAX_TRACED = 100 };

enum report_list {
    REPORT_SECRETS,
    REPORT_COMMANDS, /* by serial */
    REPORT_FILES,
    REPORT_HOSTS,
    REPORT_REFUSALS,
    REPORT_ANSWERS,
    REPORT_NOTES,
    REPORT_LISTS,
};

struct period {
    int64_t since_ms; /* 0: unbounded */
    int64_t until_ms;
};

struct report {
    struct spill *spill;
    struct tally lists[REPORT_LISTS];
    struct tally sent[MAX_TRACED];
};

void report_start(struct report *report);
void report_release(struct report *report);

/* Fills the list of secrets alone: each that the run read, with the command that did. A secret read
 * before the period counts if data left within it. */
int report_secrets(struct audit *audit, int64_t run, struct period period, struct report *report,
                   struct error *error);

/* The connections that could have carried a secret after it was read. The secret's own `sent`
 * field is only an index. */
const struct tally *report_sent(const struct report *report, struct json_object *secret);

/* Fills every list. */
int report_run(struct audit *audit, int64_t run, struct period period, struct report *report,
               struct error *error);

/* Whether a decision allowed something that did not then fail. */
bool report_row_happened(const struct audit_row *row);

/* A stored command line for people: an agent's shell wrapper is folded to the command inside. The
 * caller frees it. NULL for NULL. */
char *report_command(const char *line);
