#include "audit/store/migrate.h"

#include "audit/store/audit_run.h"
#include "audit/store/schema.h"
#include "share/base/memory.h"
#include "share/base/units.h"

#include <inttypes.h>
#include <sys/statvfs.h>

/* A file of this size takes more than a second. */
enum { LARGE_BYTES = 32 << 20 };

static int64_t file_size(struct audit *audit)
{
    return db_number(audit, "PRAGMA page_count", "") * db_number(audit, "PRAGMA page_size", "");
}

static int64_t read_version(struct audit *audit)
{
    db_run(audit, "SAVEPOINT look", "");
    int64_t version = schema_version(audit);
    db_run(audit, "RELEASE look", "");
    return version;
}

/* Zeroing the dropped indexes would fill the write-ahead log, and hide nothing: the entries that
 * they were made from stay. */
static void upgrade(struct audit *audit)
{
    AUTO_FREE char *restore = string_format("PRAGMA secure_delete = %" PRId64,
                                            db_number(audit, "PRAGMA secure_delete", ""));
    db_script(audit, "PRAGMA secure_delete = 0");
    schema_upgrade(audit);
    db_script(audit, restore);
}

/* Such a run would end at its next write. It has no way to follow. */
static void refuse_live_run(struct audit *audit)
{
    int64_t run = audit->older_run = audit_run_find_open(audit, true);
    if (run)
        db_error(audit, ETXTBSY,
                 "run %" PRId64 " is from an older gatehouse, and upgrading the history would end "
                 "it; let it finish, or end it with 'gatehouse stop %" PRId64 "'",
                 run, run);
}

/* The new indexes take room in the write-ahead log and in the file at the same time. Without this
 * check, an attempt that must fail would fill the disk at every open. */
static void refuse_full_disk(struct audit *audit)
{
    struct statvfs disk;
    int64_t needed = file_size(audit) / 4;
    if (fstatvfs(audit->lock, &disk) == 0 && disk.f_bavail * disk.f_frsize < (uint64_t)needed)
        db_error(audit, ENOSPC, "upgrading the history %s needs %s free on its disk", audit->path,
                 size_label(needed).text);
}

static int migrate_in_place(struct audit *audit, struct error *error)
{
    if (sqlite3_db_readonly(audit->db, "main")) {
        db_sqlite_error(audit, SQLITE_READONLY);
        return db_end(audit, error);
    }
    /* Before taking the lock too, which that run may hold. */
    db_begin_read(audit);
    if (schema_version(audit) < SCHEMA_VERSION)
        refuse_live_run(audit);
    int result = db_end(audit, error);
    if (result < 0)
        return result;
    /* Empty the log first, so that what a failed migration leaves there can be truncated without
     * needing room. */
    db_checkpoint(audit, 0);
    db_begin_write(audit);
    /* Another process may have done it while this one waited. */
    if (schema_version(audit) < SCHEMA_VERSION) {
        refuse_live_run(audit);
        refuse_full_disk(audit);
        if (file_size(audit) > LARGE_BYTES)
            notice_print("upgrading the history, which takes a while");
        upgrade(audit);
    }
    result = db_end(audit, error);
    db_checkpoint(audit, 0);
    return result;
}

/* SQLite keeps a database with no name in memory, and what does not fit in an unlinked file. */
static void switch_to_copy(struct audit *audit, const char *why)
{
    if (file_size(audit) > LARGE_BYTES)
        notice_print("making an upgraded copy of the history to read, which takes a while");
    db_defer_stops(audit);
    sqlite3 *copy = NULL;
    sqlite3_open_v2("", &copy, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", audit->db, "main");
    int code = backup ? sqlite3_backup_step(backup, -1) : SQLITE_NOMEM;
    sqlite3_backup_finish(backup);
    if (code != SQLITE_DONE)
        db_sqlite_error(audit, code);
    db_close(audit);
    audit->db = copy;
    audit->why_copy = string_copy(why);
    db_script(audit, "PRAGMA journal_mode = OFF; BEGIN");
    upgrade(audit);
    db_reset_all(audit);
    db_script(audit, "COMMIT");
    if (audit->code == -ENOSPC || audit->code == -EIO)
        error_message(&audit->failure, audit->code,
                      "%s; reading it as it is takes a temporary copy, so set TMPDIR to a folder "
                      "with room for one",
                      why);
}

void migrate_history(struct audit *audit, bool may_copy)
{
    bool writable = sqlite3_db_readonly(audit->db, "main") == 0;
    int64_t version = read_version(audit);
    if (version == 0 && writable) {
        db_lock(audit);
        db_script(audit, "PRAGMA auto_vacuum = INCREMENTAL");
    }
    /* Also for a copy that was restored without a write-ahead log. */
    if (audit->locked && writable)
        db_script(audit, "PRAGMA journal_mode = WAL");
    if (version == 0) {
        db_begin_write(audit);
        schema_upgrade(audit);
    }
    if (version == 0 || version == SCHEMA_VERSION || audit->code)
        return;

    struct error why;
    int result = migrate_in_place(audit, &why);
    if (result == 0)
        return;
    bool only_unwritable =
        result == -EACCES || result == -ENOSPC || result == -EIO || result == -ETXTBSY;
    if (may_copy && only_unwritable)
        switch_to_copy(audit, why.message);
    else
        db_error(audit, -result, "%s", why.message);
}
