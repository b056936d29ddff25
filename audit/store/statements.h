/* statements.h - statements and transactions, for audit/ alone. A failure sticks: after it
 * statements do nothing and give no rows, until db_end reports it. */
#pragma once

#include "audit/store/open.h"
#include "share/base/hash_table.h"
#include "share/base/string_list.h"

#include <signal.h>
#include <sqlite3.h>

struct audit {
    sqlite3 *db;
    char *folder;
    char *path;
    int lock;                     /* the folder, whose flock every write and checkpoint takes */
    struct hash_table statements; /* by their text */
    struct string_list secrets;   /* as in scrub.h */
    int64_t version;              /* of the schema, when it was last looked at */
    bool locked;
    bool guarded; /* signals holds the mask to go back to */
    sigset_t signals;
    int code; /* the failure that sticks, as -errno */
    struct error failure;
    struct audit_progress progress;
    int wal_pages;
    int next_checkpoint_pages;
};

/* Returns a cached statement, reset and bound. Each letter of types takes one argument: i an
 * int64_t, s a string or NULL, h a hash's 32 bytes. Text must outlive the steps. */
sqlite3_stmt *db_query(struct audit *audit, const char *sql, const char *types, ...);

/* Whether there is a row. */
bool db_step(struct audit *audit, sqlite3_stmt *statement);

void db_run(struct audit *audit, const char *sql, const char *types, ...);
void db_script(struct audit *audit, const char *sql);

/* The first column of the first row, or 0. */
int64_t db_number(struct audit *audit, const char *sql, const char *types, ...);

static inline const char *db_text(sqlite3_stmt *statement, int column)
{
    return (const char *)sqlite3_column_text(statement, column);
}

/* Makes an SQLite result code, or anything else, the failure. */
void db_fail(struct audit *audit, int code);
void db_refuse(struct audit *audit, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Takes the write lock, for what cannot be done in a transaction. */
void db_lock(struct audit *audit);
void db_begin_read(struct audit *audit);
void db_begin_write(struct audit *audit);

/* Ends all statements, commits or rolls back, unlocks, and returns the failure. */
int db_end(struct audit *audit, struct error *error);

void db_close(struct audit *audit);

/* Empties the write-ahead log if it has at least that many pages and no reader is in the way. */
void db_checkpoint(struct audit *audit, int least_pages);

/* Waits until what has been committed is on the disk. */
int db_sync(struct audit *audit, struct error *error);

static inline void db_show(struct audit *audit, const char *what, int64_t done, int64_t total)
{
    if (audit->progress.show)
        audit->progress.show(what, done, total, audit->progress.data);
}
