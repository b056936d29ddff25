#include "audit/store.h"

#include "audit/database.h"
#include "audit/schema.h"
#include "audit/scrub.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/places.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static int note_wal_size(void *data, sqlite3 *db, const char *name, int pages)
{
    ((struct audit *)data)->wal_pages = pages;
    return SQLITE_OK;
}

/* Whether the file is set up for a write-ahead log. SQLite itself would miss a ruined header whose
 * page is in that log, and later write over it. The read goes through SQLite's descriptor because
 * closing another would drop its locks. */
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
        db_fail(audit, SQLITE_NOTADB);
    return header[WRITE_VERSION_AT] == WAL_VERSION;
}

static void connect_database(struct audit *audit)
{
    /* SQLite would make the file readable by all; its other files take this one's mode. */
    mknod(audit->path, S_IFREG | S_IRUSR | S_IWUSR, 0);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int code = sqlite3_open_v2(audit->path, &audit->db, flags, NULL);
    if (code != SQLITE_OK) {
        db_fail(audit, code);
        return;
    }
    sqlite3_busy_timeout(audit->db, SCHEMA_PATIENCE_MS);
    /* Between them these leave every checkpoint to database.c, which holds the lock for it. */
    sqlite3_db_config(audit->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_wal_hook(audit->db, note_wal_size, audit);
    if (!check_header(audit))
        db_lock(audit);
    schema_prepare(audit);
}

int audit_open(struct audit **audit, struct error *error)
{
    AUTO_AUDIT struct audit *opened = memory_new(sizeof *opened);
    opened->lock = -1;
    scrub_gather(&opened->secrets);
    int result = place_make(PLACE_STATE, &opened->folder, error);
    if (result < 0)
        return result;
    opened->path = path_join(opened->folder, "audit.db");
    opened->lock = open(opened->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (opened->lock < 0)
        return error_set(error, errno, "cannot open %s", opened->folder);
    connect_database(opened);
    result = db_end(opened, error);
    if (result == 0)
        *audit = TAKE(opened);
    return result;
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    db_close(audit);
    fd_close(&audit->lock);
    words_release(&audit->secrets);
    free(audit->folder);
    free(audit->path);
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
