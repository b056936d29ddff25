/* journal_dir.h - the folder that stores one run's undo journal: a log of records, and saved
 * file contents, each named by a number. Creates, opens, reads, appends to and expires journals.
 * Any thread, once a journal is open. */
#pragma once

#include "audit/store/audit_run.h"
#include "audit/undo/journal_record.h"

#define JOURNAL_LOG "log"
#define JOURNAL_SAVED "saved"
#define JOURNAL_EXPIRED "expired"

struct journal_dir {
    char *path;
    int folder; /* holds a shared flock, which prevents expiry */
    int saved;
    int log;
    long format;
};

#define JOURNAL_CLOSED                                                                             \
    {                                                                                              \
        .folder = -1, .saved = -1, .log = -1                                                       \
    }
#define AUTO_JOURNAL_DIR AUTO(journal_dir_close)

/* The real path of the folder of all journals. The caller frees it. */
char *journal_dir_root(void);

/* Makes an empty journal. */
int journal_dir_create(struct journal_dir *journal, const struct audit_run *run,
                       struct error *error);

/* -ENOENT where the run has none. */
int journal_dir_open(struct journal_dir *journal, const struct audit_run *run, struct error *error);
void journal_dir_close(struct journal_dir *journal);

/* Reads the records that begin at or after an offset in the log. */
int journal_dir_read(const struct journal_dir *journal, off_t offset,
                     struct journal_records *records, struct error *error);

/* Gives the record the present time unless it has one. */
int journal_dir_append(const struct journal_dir *journal, const struct journal_record *record);

struct content_name {
    char text[24];
};

struct content_name journal_dir_content_name(uint64_t number);

/* Opens a saved content for reading, or returns -errno. */
int journal_dir_open_content(const struct journal_dir *journal, uint64_t number);

#define JOURNAL_AGE_MS (14 * 86400000LL)

struct retention {
    int64_t age_ms; /* since a journal was last written */
    int64_t bytes;  /* of all journals together; the newest always stays */
};

/* Deletes the journals that are too old or exceed the total size, except those that a run or an
 * undo has open. Each leaves a marker file, so that it is not mistaken for a run that changed
 * nothing. Safe to interrupt. */
void journal_dir_expire(struct retention retention, int64_t now_ms);

/* The same with the default limits, at most once an hour. */
void journal_dir_expire_if_due(void);

/* Whether a saved content is there and has its recorded size. A power cut can leave it short. */
bool journal_dir_has_content(const struct journal_dir *journal, uint64_t number, int64_t size);
