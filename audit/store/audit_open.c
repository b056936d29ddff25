#include "audit/store/audit_open.h"

#include "audit/store/audit_run.h"
#include "audit/store/db.h"
#include "audit/store/migrate.h"
#include "audit/store/redact_env.h"
#include "share/base/buffer.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static int note_wal_size(void *data, sqlite3 *db, const char *name, int pages)
{
    ((struct audit *)data)->wal_pages = pages;
    return SQLITE_OK;
}

/* Checks the file's magic number and returns whether it is in WAL mode. SQLite would miss a
 * damaged header whose page is also in the write-ahead log, and later overwrite it. The read
 * uses SQLite's descriptor, because closing another one would drop its POSIX locks. */
static bool check_header(struct audit *audit)
{
    static const char magic[] = "SQLite format 3";
    enum { WRITE_VERSION_AT = 18, WAL_VERSION = 2 };
    sqlite3_file *file = NULL;
    sqlite3_int64 size = 0;
    char header[WRITE_VERSION_AT + 1] = { 0 };
    sqlite3_file_control(audit->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    if (file->pMethods->xFileSize(file, &size) != SQLITE_OK || size == 0)
        return false;
    file->pMethods->xRead(file, header, sizeof header, 0);
    if (memcmp(header, magic, sizeof magic) != 0)
        db_sqlite_error(audit, SQLITE_NOTADB);
    return header[WRITE_VERSION_AT] == WAL_VERSION;
}

static bool has_companion(const struct audit *audit, const char *suffix)
{
    AUTO_FREE char *path = string_format("%s%s", audit->path, suffix);
    return access(path, F_OK) == 0;
}

/* audit.db-shm exists while anybody has the history open, so without it there is no writer. */
static bool is_read_only_copy(const struct audit *audit)
{
    return !has_companion(audit, "-shm") &&
           (access(audit->path, W_OK) < 0 || access(audit->folder, W_OK) < 0);
}

/* A normal open would try to create the -shm and -wal files. An immutable database needs
 * neither, but ignores an existing log. With a log, exclusive locking mode keeps its index in
 * memory. */
static int open_copy(struct audit *audit)
{
    bool logged = has_companion(audit, "-wal");
    AUTO_BUFFER struct buffer uri = { 0 };
    buffer_add_text(&uri, "file:");
    for (const char *at = audit->path; *at; at++)
        buffer_add_format(&uri, "%%%02x", (unsigned char)*at);
    buffer_add_text(&uri, logged ? "?vfs=unix-none" : "?immutable=1");
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    int code = sqlite3_open_v2(uri.data, &audit->db, flags, NULL);
    if (code == SQLITE_OK && logged)
        db_script(audit, "PRAGMA locking_mode = EXCLUSIVE");
    return code;
}

static void connect_database(struct audit *audit, bool may_copy)
{
    db_defer_stops(audit);
    /* SQLite would make the file readable by all; its other files take this one's mode. */
    mknod(audit->path, S_IFREG | S_IRUSR | S_IWUSR, 0);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int code = is_read_only_copy(audit) ? open_copy(audit)
                                        : sqlite3_open_v2(audit->path, &audit->db, flags, NULL);
    if (code != SQLITE_OK) {
        db_sqlite_error(audit, code);
        return;
    }
    db_wait_for_locks(audit);
    /* These two disable automatic checkpoints. db.c runs them, with the write lock held. */
    sqlite3_db_config(audit->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_wal_hook(audit->db, note_wal_size, audit);
    if (!check_header(audit) && !sqlite3_db_readonly(audit->db, "main"))
        db_lock(audit);
    db_script(audit, "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1024");
    migrate_history(audit, may_copy);
    db_note_files(audit);
}

static int open_history(struct audit **audit, bool may_copy, struct error *error)
{
    AUTO_AUDIT struct audit *opened = memory_new(sizeof *opened);
    opened->lock = -1;
    redact_env_collect(&opened->secrets);
    int result = xdg_dir_make(XDG_DIR_STATE, &opened->folder, error);
    if (result < 0)
        return result;
    opened->path = path_join(opened->folder, "audit.db");
    opened->lock = open(opened->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (opened->lock < 0)
        return error_errno(error, errno, "cannot open %s", opened->folder);
    connect_database(opened, may_copy);
    result = db_end(opened, error);
    if (result == 0)
        *audit = TAKE(opened);
    return result;
}

int audit_open(struct audit **audit, struct error *error)
{
    return open_history(audit, true, error);
}

int audit_open_to_write(struct audit **audit, struct error *error)
{
    return open_history(audit, false, error);
}

bool audit_is_outdated(struct audit *audit)
{
    return audit->older_run && !audit_run_is_live(audit, audit->older_run);
}

int audit_check_writable(struct audit *audit, struct error *error)
{
    db_begin_write(audit);
    db_run(audit, "UPDATE ledger SET seq = seq WHERE 0", "");
    return db_end(audit, error);
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    db_close(audit);
    fd_close(&audit->lock);
    string_list_release(&audit->secrets);
    free(audit->folder);
    free(audit->path);
    free(audit->why_copy);
    free(audit);
}

void audit_release(struct audit **audit)
{
    audit_close(TAKE(*audit));
}

void audit_set_progress(struct audit *audit, struct audit_progress progress)
{
    audit->progress = progress;
}
