/* db.h - cached SQLite statements, transactions, the write lock and WAL checkpoints.
 * Errors are sticky: after the first one, statements do nothing and return no rows until db_end
 * reports and clears it. Internal to audit/. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/audit_open.h"
#include "audit/store/lock_wait.h"
#include "share/base/hash_table.h"
#include "share/base/string_list.h"

#include <signal.h>
#include <sqlite3.h>

enum { DB_FILES = 3 }; /* the database, its -wal and its -shm */

struct audit {
    sqlite3 *db;
    char *folder;
    char *path;
    int lock;                     /* the folder, whose flock every write and checkpoint takes */
    struct hash_table statements; /* by their text */
    struct string_list secrets;   /* from redact_env_collect */
    ino_t inodes[DB_FILES];       /* of the files that were opened, or 0 */
    char *why_copy;               /* if db is a temporary copy, why the file was not migrated */
    int64_t older_run;            /* the live run of an older release that is the reason, or 0 */
    struct lock_wait wait;
    bool locked;
    bool stops_deferred; /* and `signals` is the mask to restore */
    sigset_t signals;
    int code; /* the sticky error, as -errno */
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

/* Set the sticky error, from an SQLite result code or from an errno and a message. The first
 * error wins. */
void db_sqlite_error(struct audit *audit, int code);
void db_error(struct audit *audit, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Makes statements wait for SQLite's locks as lock_wait.h says. */
void db_wait_for_locks(struct audit *audit);

/* Until db_end, job control does not stop the process. The three functions below call this. */
void db_defer_stops(struct audit *audit);

/* Takes the write lock, for what cannot be done in a transaction. */
void db_lock(struct audit *audit);
void db_begin_read(struct audit *audit);
void db_begin_write(struct audit *audit);

/* Notes which files are open. From then on db_begin_write fails if one is deleted or replaced. */
void db_note_files(struct audit *audit);

void db_reset_all(struct audit *audit);

/* Resets all statements, commits or rolls back, unlocks, and returns the sticky error. */
int db_end(struct audit *audit, struct error *error);

void db_close(struct audit *audit);

/* Empties the write-ahead log if it has at least that many pages and nobody is in the way. */
void db_checkpoint(struct audit *audit, int min_pages);

/* Waits until what has been committed is on the disk. */
int db_sync(struct audit *audit, struct error *error);

static inline void db_progress(struct audit *audit, const char *what, int64_t done, int64_t total)
{
    if (audit->progress.show)
        audit->progress.show(what, done, total, audit->progress.data);
}
