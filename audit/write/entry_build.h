/* entry_build.h - turns what the supervisor reports into entries, without their secrets. For audit/
 * alone. Any thread. */
#pragma once

#include "audit/store/entry.h"
#include "audit/write/writer.h"

/* An entry, with what it owns. The rest it borrows from what it was made of. */
struct record {
    struct entry entry;
    char *target;
    struct json_object *extra;
    bool folds; /* a repeat of it needs no entry of its own */
};

#define AUTO_RECORD AUTO(record_release)

/* known is as in scrub.h. */
struct record record_event(const struct string_list *known, const struct audit_event *event);
struct record record_command(const struct string_list *known, const struct audit_command *command);
struct record record_outcome(uint64_t event, const struct audit_outcome *outcome);
struct record record_note(const struct string_list *known, const char *op, const char *text);
void record_release(struct record *record);
