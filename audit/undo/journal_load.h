/* journal_load.h - reads a run's journal from outside its supervisor, and says why where that
 * cannot show what the run changed. Call from the thread that is using the audit connection. */
#pragma once

#include "audit/undo/compare.h"

/* An open journal and its records. A run that never changed anything has none. */
struct loaded_journal {
    struct journal_dir journal;
    struct journal_records records;
    bool ephemeral;
    int64_t full_ms; /* since when `limit journal` left changes unrecorded, or 0 */

    /* Only for format 1, whose records lack RECORD_AGENT_STATE. */
    struct string_list state_folders;
    struct hash_table guarded; /* the paths whose change an `ask` rule held */
};

#define AUTO_READING AUTO(journal_load_release)
#define NO_READING                                                                                 \
    {                                                                                              \
        .journal = JOURNAL_CLOSED                                                                  \
    }

/* Fails if the run changed files and has no journal. audit may be NULL if it has one. */
int journal_load_open(struct loaded_journal *reading, struct audit *audit,
                      const struct audit_run *run, struct error *error);

/* Reads the records, or reads them again. With `writing`, the caller holds the log's lock, and what
 * a killed writer left undecided is decided in the log. */
int journal_load_read(struct loaded_journal *reading, bool writing, struct error *error);
void journal_load_release(struct loaded_journal *reading);

/* Fails if the comparison would mislead, because the workspace's changes were thrown away or the
 * workspace is not where it was. With force, another folder in its place will do. */
int journal_load_check(const struct loaded_journal *reading, const struct audit_run *run,
                       const struct comparison *comparison, const struct string_list *paths,
                       bool force, struct error *error);
