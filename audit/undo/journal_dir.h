/* journal_dir.h - one run's journal as it is stored: a folder with the log, and the saved contents
 * under their numbers. Any thread, once it is open. */
#pragma once

#include "audit/store/runs.h"
#include "audit/undo/journal_record.h"

#define SHELF_LOG "log"
#define SHELF_SAVED "saved"
#define SHELF_EXPIRED "expired"

struct shelf {
    char *path;
    int folder; /* locked shared, which keeps retention away */
    int saved;
    int log;
};

#define SHELF_CLOSED                                                                               \
    {                                                                                              \
        .folder = -1, .saved = -1, .log = -1                                                       \
    }
#define AUTO_SHELF AUTO(shelf_close)

/* The real path of the folder of all journals. The caller frees it. */
char *shelf_root(void);

/* Makes an empty journal. */
int shelf_create(struct shelf *shelf, const struct audit_run *run, struct error *error);

/* -ENOENT where the run never had one. */
int shelf_open(struct shelf *shelf, const struct audit_run *run, struct error *error);
void shelf_close(struct shelf *shelf);

/* Reads the records that begin at or after an offset in the log. */
int shelf_read(const struct shelf *shelf, off_t offset, struct records *records,
               struct error *error);

/* Gives the record the present time unless it has one. */
int shelf_append(const struct shelf *shelf, const struct record *record);

struct saved_name {
    char text[24];
};

struct saved_name shelf_name(uint64_t number);

/* Opens a saved content for reading, or returns -errno. */
int shelf_content(const struct shelf *shelf, uint64_t number);
