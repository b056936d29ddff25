/* report.h - what a run did, summed up as the JSON that `report --json` prints. Each list holds at
 * most MOST_REPORTED items, and `omitted` counts the rest. The caller releases every result. */
#pragma once

#include "audit/query.h"
#include "audit/runs.h"

enum { MOST_REPORTED = 20000 };

struct period {
    int64_t since_ms; /* 0: open */
    int64_t until_ms;
};

/* An array: each secret that the run read, with the commands that did, and under `sent` whatever
 * could have carried it afterwards. A secret read before the period counts if data left within it.
 */
int report_secrets(struct audit *audit, int64_t run, struct period period,
                   struct json_object **secrets, struct error *error);

int report_run(struct audit *audit, const struct audit_run *run, struct period period,
               struct json_object **report, struct error *error);

/* A stored command line for people: an agent's shell wrapper is folded to the command inside. The
 * caller frees it. NULL for NULL. */
char *report_command(const char *line);
