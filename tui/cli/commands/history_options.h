/* history_options.h - what the subcommands that look back have in common. */
#pragma once

#include "audit/query/query.h"
#include "share/base/units.h"
#include "tui/cli/subcommand.h"

/* clang-format off */
#define PAST_FILTER_OPTIONS                                                                        \
    { "run", "RUN", "only this run: an id, a name or last", 0 },                                   \
    { "kind", "KIND", "read, write, exec, connect, http, note, rule, run, prune", 0 },                    \
    { "op", "OP", "create, modify, delete, rename...", 0 },                                        \
    { "verdict", "allow|deny", "only what was allowed, or refused", 0 },                           \
    { "by", "WHO", "rule, default, person, timeout, unattended", 0 },                              \
    { "match", "TEXT", "the target contains this, in either case", 0 },                            \
    { "since", "TIME", "2h, yesterday, 14:00, '2026-12-01 14:00'", 0 },                            \
    { "until", "TIME", "before this time", 0 }
/* clang-format on */

/* Sets the filter from those options. Returns 0, or what the subcommand is to return. */
int past_filter(struct audit *audit, const struct arguments *arguments, struct audit_filter *filter,
                struct error *error);

struct past_reader {
    int (*visit)(const struct audit_row *row, void *data);
    int (*caught_up)(int64_t newest_id, void *data); /* after each pass */
    void *data;
    int output; /* where the rows go, or -1 */
};

/* Visits the rows that there are. With follow it goes on with new ones, until a callback returns
 * nonzero or nobody reads the output any more. */
int past_read(struct audit *audit, struct audit_filter filter, bool follow,
              const struct past_reader *reader, struct error *error);

/* Once work has taken a while, shows how far it is, if standard error is a terminal. */
struct meter {
    int64_t due_ms;
    bool shown;
};

#define AUTO_METER AUTO(meter_clear)
void meter_start(struct meter *meter, struct audit *audit);
void meter_clear(struct meter *meter);

/* One field and what follows it. Text is quoted, and kept from reading as a spreadsheet's formula.
 */
void csv_print(const char *text, size_t size, bool number, bool last);

/* In local time, by a format of strftime. */
struct label past_time(int64_t wall_ms, const char *format);

/* Prints hostile text safely, visibly cut after most bytes. */
void past_print(const char *text, size_t most);
