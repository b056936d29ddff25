/* entry_build.h - builds entries from what the supervisor reports, with secrets redacted.
 * Internal to audit/. Any thread. */
#pragma once

#include "audit/store/entry.h"
#include "audit/write/writer.h"

/* Equal for reads that repeat each other. A run cannot predict it. */
struct read_key {
    uint64_t words[2];
};

/* An entry and the memory that it owns. Its other texts are borrowed from the arguments. */
struct built_entry {
    struct audit_entry entry;
    char *target;
    struct json_object *extra;
    bool coalesces;           /* a repeat may be counted in an earlier entry */
    struct read_key read_key; /* of a routine read */
    bool for_each_step;       /* another step's repeat of that read may get an entry of its own */
};

#define AUTO_BUILT_ENTRY AUTO(entry_build_release)

/* secrets comes from redact_env_collect. */
struct built_entry entry_build_event(const struct string_list *secrets, const char *workspace,
                                     const struct audit_event *event);
struct built_entry entry_build_command(const struct string_list *secrets,
                                       const struct audit_command *command);
struct built_entry entry_build_outcome(uint64_t event, const struct audit_outcome *outcome);
struct built_entry entry_build_note(const struct string_list *secrets, const char *op,
                                    const char *text);

/* kind is ENTRY_PROMPT or ENTRY_TURN_END. These three take text that is redacted already. */
struct built_entry entry_build_prompt(int64_t kind, int64_t number, const char *text);
struct built_entry entry_build_step(const struct audit_step *step);
struct built_entry entry_build_step_end(const struct audit_step *step);

void entry_build_release(struct built_entry *built);
