#include "audit/store/db.h"

#include "audit/store/hash_chain.h"
#include "audit/store/schema.h"
#include "share/base/cleanup.h"
#include "share/base/memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    CHECKPOINT_PAGES = 2048,
    MAX_WAL_PAGES = 262144, /* 1 GiB */
    CHECKPOINT_TIMEOUT_MS = 50,
};

/* Shared by each thread in a transaction, and exclusive while the process stops itself. */
static pthread_rwlock_t stop_guard = PTHREAD_RWLOCK_INITIALIZER;

void db_error(struct audit *audit, int code, const char *format, ...)
{
    if (audit->code)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(audit->failure.message, sizeof audit->failure.message, format, arguments);
    va_end(arguments);
    audit->code = -code;
}

void db_sqlite_error(struct audit *audit, int code)
{
    const char *path = audit->path;
    const char *cause =
        sqlite3_errcode(audit->db) == code ? sqlite3_errmsg(audit->db) : sqlite3_errstr(code);
    int system = sqlite3_system_errno(audit->db);
    switch (code & 0xff) {
    case SQLITE_FULL:
        db_error(audit, ENOSPC,
                 "cannot write the history %s: the disk is full; free some space, and see "
                 "'gatehouse prune'",
                 path);
        break;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        db_error(audit, EBADMSG,
                 "the history %s is damaged (%s); restore it, or move it and its -wal file away "
                 "to start afresh",
                 path, cause);
        break;
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
        db_error(audit, EACCES,
                 "cannot write the history %s: %s; make it and its folder writable, or set "
                 "XDG_STATE_HOME",
                 path, cause);
        break;
    case SQLITE_IOERR:
        if (system == ENOENT)
            db_error(audit, ESTALE, "a file of the history %s was deleted or moved", path);
        else
            db_error(audit, EIO, "cannot use the history %s: %s; check that its disk has room",
                     path, system ? strerror(system) : cause);
        break;
    case SQLITE_BUSY:
    case SQLITE_PROTOCOL: {
        struct error holder;
        lock_wait_describe(path, &holder);
        db_error(audit, EBUSY, "%s", holder.message);
        break;
    }
    default:
        db_error(audit, EIO, "cannot use the history %s: %s", path, cause);
    }
}

static sqlite3_stmt *prepare(struct audit *audit, const char *sql, const char *types,
                             va_list values)
{
    if (audit->code)
        return NULL;
    sqlite3_stmt *statement = hash_table_get(&audit->statements, sql, strlen(sql));
    if (!statement) {
        int code = sqlite3_prepare_v2(audit->db, sql, -1, &statement, NULL);
        if (code != SQLITE_OK) {
            db_sqlite_error(audit, code);
            return NULL;
        }
        hash_table_put(&audit->statements, sql, strlen(sql), statement);
    }
    sqlite3_reset(statement);
    for (int i = 0; types[i]; i++)
        if (types[i] == 'i')
            sqlite3_bind_int64(statement, i + 1, va_arg(values, int64_t));
        else if (types[i] == 's')
            sqlite3_bind_text(statement, i + 1, va_arg(values, const char *), -1, SQLITE_STATIC);
        else
            sqlite3_bind_blob(statement, i + 1, va_arg(values, void *), HASH_SIZE, SQLITE_STATIC);
    return statement;
}

sqlite3_stmt *db_query(struct audit *audit, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(audit, sql, types, values);
    va_end(values);
    return statement;
}

bool db_step(struct audit *audit, sqlite3_stmt *statement)
{
    if (audit->code)
        return false;
    int code = sqlite3_step(statement);
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        db_sqlite_error(audit, code);
    return code == SQLITE_ROW;
}

void db_run(struct audit *audit, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(audit, sql, types, values);
    va_end(values);
    while (db_step(audit, statement))
        continue;
}

int64_t db_number(struct audit *audit, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    sqlite3_stmt *statement = prepare(audit, sql, types, values);
    va_end(values);
    int64_t number = db_step(audit, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return number;
}

void db_script(struct audit *audit, const char *sql)
{
    int code = audit->code ? SQLITE_OK : sqlite3_exec(audit->db, sql, NULL, NULL, NULL);
    if (code != SQLITE_OK)
        db_sqlite_error(audit, code);
}

static int on_busy(void *data, int attempt)
{
    struct audit *audit = data;
    return lock_wait_again(&audit->wait, audit->path, attempt);
}

void db_wait_for_locks(struct audit *audit)
{
    sqlite3_busy_handler(audit->db, on_busy, audit);
}

/* A stopped writer would keep the lock, and a stopped reader would prevent checkpoints. SIGXFSZ is
 * blocked too, since it would kill the process with no message. */
void db_defer_stops(struct audit *audit)
{
    if (audit->stops_deferred)
        return;
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGTSTP);
    sigaddset(&held, SIGTTIN);
    sigaddset(&held, SIGTTOU);
    sigaddset(&held, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &held, &audit->signals);
    pthread_rwlock_rdlock(&stop_guard);
    audit->stops_deferred = true;
}

void audit_stop_process(void)
{
    pthread_rwlock_wrlock(&stop_guard);
    raise(SIGSTOP);
    pthread_rwlock_unlock(&stop_guard);
}

static void unlock(struct audit *audit)
{
    if (!audit->stops_deferred)
        return;
    if (audit->locked || audit->code) {
        sigset_t too_large;
        sigemptyset(&too_large);
        sigaddset(&too_large, SIGXFSZ);
        sigtimedwait(&too_large, NULL, &(struct timespec){ 0 });
    }
    if (audit->locked)
        flock(audit->lock, LOCK_UN);
    audit->locked = audit->stops_deferred = false;
    pthread_rwlock_unlock(&stop_guard);
    pthread_sigmask(SIG_SETMASK, &audit->signals, NULL);
}

/* Returns false if another process is in the way. */
static bool try_lock(struct audit *audit, bool begin)
{
    db_defer_stops(audit);
    audit->locked = audit->locked || flock(audit->lock, LOCK_EX | LOCK_NB) == 0;
    if (!audit->locked && errno == EWOULDBLOCK)
        return false;
    if (!audit->locked)
        db_error(audit, errno, "cannot lock %s: %s", audit->folder, strerror(errno));
    if (!begin || audit->code)
        return true;
    sqlite3_busy_handler(audit->db, NULL, NULL);
    int code = sqlite3_exec(audit->db, "BEGIN IMMEDIATE", NULL, NULL, NULL);
    if (code != SQLITE_OK && code != SQLITE_BUSY)
        db_sqlite_error(audit, code);
    db_wait_for_locks(audit);
    return code != SQLITE_BUSY;
}

/* Holds nothing while it waits, so the process may be stopped meanwhile. */
static void lock(struct audit *audit, bool begin)
{
    if (audit->why_copy)
        db_error(audit, audit->older_run ? ETXTBSY : EACCES, "%s", audit->why_copy);
    audit->wait.gave_up = false;
    for (int attempt = 0; !audit->code && !try_lock(audit, begin); attempt++) {
        unlock(audit);
        if (!lock_wait_again(&audit->wait, audit->path, attempt))
            db_sqlite_error(audit, SQLITE_BUSY);
    }
}

void db_lock(struct audit *audit)
{
    lock(audit, false);
}

void db_begin_read(struct audit *audit)
{
    db_defer_stops(audit);
    db_run(audit, "BEGIN", "");
}

static ino_t find_inode(const struct audit *audit, size_t file)
{
    static const char *const suffixes[DB_FILES] = { "", "-wal", "-shm" };
    AUTO_FREE char *path = string_format("%s%s", audit->path, suffixes[file]);
    struct stat info;
    return stat(path, &info) == 0 ? info.st_ino : 0;
}

void db_note_files(struct audit *audit)
{
    for (size_t i = 0; i < DB_FILES; i++)
        audit->inodes[i] = find_inode(audit, i);
}

void db_begin_write(struct audit *audit)
{
    /* Writes to a deleted file would succeed, and be lost. */
    for (size_t i = 0; i < DB_FILES; i++)
        if (audit->inodes[i] && audit->inodes[i] != find_inode(audit, i))
            db_error(audit, ESTALE,
                     "the history %s was deleted or moved, so nothing more can be recorded",
                     audit->path);
    lock(audit, true);
    /* A later release may have migrated the file since it was opened. */
    schema_version(audit);
}

static void checkpoint(struct audit *audit)
{
    sqlite3_busy_timeout(audit->db, CHECKPOINT_TIMEOUT_MS);
    int code = sqlite3_wal_checkpoint_v2(audit->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    db_wait_for_locks(audit);
    if (code == SQLITE_OK)
        audit->wal_pages = 0;
    /* A failed checkpoint loses nothing. The next attempt waits for CHECKPOINT_PAGES more. */
    audit->next_checkpoint_pages = audit->wal_pages;
    if (audit->wal_pages > MAX_WAL_PAGES)
        db_error(audit, EFBIG,
                 "%s-wal has grown past 1G because another program keeps a transaction open on "
                 "the history; close that",
                 audit->path);
}

/* Only our own statements. FTS5 has some too, which it resets itself. */
void db_reset_all(struct audit *audit)
{
    for (struct hash_cursor at = { 0 }; hash_table_next(&audit->statements, &at);)
        if (sqlite3_stmt_busy(at.value))
            sqlite3_reset(at.value);
}

static void commit(struct audit *audit)
{
    db_reset_all(audit);
    if (!sqlite3_get_autocommit(audit->db))
        db_run(audit, "COMMIT", "");
    if (!sqlite3_get_autocommit(audit->db))
        sqlite3_exec(audit->db, "ROLLBACK", NULL, NULL, NULL);
    if (audit->wal_pages < audit->next_checkpoint_pages)
        audit->next_checkpoint_pages = 0;
    if (audit->locked && !audit->code &&
        audit->wal_pages >= audit->next_checkpoint_pages + CHECKPOINT_PAGES)
        checkpoint(audit);
}

int db_end(struct audit *audit, struct error *error)
{
    if (audit->db)
        commit(audit);
    /* SQLite publishes a commit through shared memory, after the write that inotify reports. So
     * audit_watch waits for this change of the folder's times instead. */
    if (audit->locked && !audit->code)
        futimens(audit->lock, NULL);
    unlock(audit);
    int code = audit->code;
    if (code)
        *error = audit->failure;
    audit->code = 0;
    return code;
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

void db_close(struct audit *audit)
{
    hash_table_release(&audit->statements, finalize);
    sqlite3_close(TAKE(audit->db));
}

void db_checkpoint(struct audit *audit, int min_pages)
{
    if (audit->wal_pages < min_pages)
        return;
    struct error ignored;
    audit->wait.limit_ms = CHECKPOINT_TIMEOUT_MS;
    db_lock(audit);
    audit->wait.limit_ms = 0;
    if (audit->locked)
        checkpoint(audit);
    db_end(audit, &ignored);
}

/* A commit is in the write-ahead log, or in the database that a checkpoint has synced. Syncing here
 * and not in the commit keeps the other runs from waiting for the disk. SQLite holds no lock on
 * that file, so closing it releases none. */
int db_sync(struct audit *audit, struct error *error)
{
    AUTO_FREE char *path = string_format("%s-wal", audit->path);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fdatasync(fd) < 0)
        return error_errno(error, errno, "cannot sync the history %s", path);
    return 0;
}
