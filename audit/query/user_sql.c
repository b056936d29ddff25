#include "audit/query/user_sql.h"

#include "audit/store/audit_run.h"
#include "audit/store/db.h"
#include "share/base/buffer.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#define MAX_RESULT (INT64_C(4) << 30)

/* SQLite counts ATTACH and most pragmas as read-only, so they are denied here. prepare_one
 * refuses statements that write. */
static int authorize(void *data, int action, const char *first, const char *second,
                     const char *database, const char *view)
{
    switch (action) {
    case SQLITE_ATTACH:
    case SQLITE_DETACH:
    case SQLITE_TRANSACTION:
    case SQLITE_SAVEPOINT:
        return SQLITE_DENY;
    case SQLITE_FUNCTION:
        return text_equal(second, "fts3_tokenizer") ? SQLITE_DENY : SQLITE_OK;
    case SQLITE_PRAGMA:
        /* FTS5 uses data_version. */
        return strcasecmp(first, "table_info") == 0 || strcasecmp(first, "integrity_check") == 0 ||
                       strcasecmp(first, "data_version") == 0
                   ? SQLITE_OK
                   : SQLITE_DENY;
    default:
        return SQLITE_OK;
    }
}

static void fail_query(struct audit *audit, int code)
{
    if (code == SQLITE_AUTH)
        db_error(audit, EPERM, "sql can only read; write a SELECT");
    else if (code == SQLITE_ERROR || code == SQLITE_TOOBIG || code == SQLITE_MISMATCH)
        db_error(audit, EINVAL, "bad query: %s; 'gatehouse sql --help' lists the views",
                 sqlite3_errmsg(audit->db));
    else
        db_sqlite_error(audit, code);
}

static sqlite3_stmt *prepare_one(struct audit *audit, const char *query)
{
    sqlite3_stmt *statement = NULL;
    sqlite3_stmt *second = NULL;
    const char *rest = "";
    int code = sqlite3_prepare_v2(audit->db, query, -1, &statement, &rest);
    if (code != SQLITE_OK)
        fail_query(audit, code);
    else if (!statement)
        db_error(audit, EINVAL, "the query is empty");
    else if (!sqlite3_stmt_readonly(statement) || !sqlite3_column_count(statement))
        fail_query(audit, SQLITE_AUTH);
    else if (sqlite3_prepare_v2(audit->db, rest, -1, &second, NULL) != SQLITE_OK || second)
        db_error(audit, EINVAL, "sql takes one statement at a time");
    sqlite3_finalize(second);
    return statement;
}

static int64_t spool_cell(FILE *spool, enum cell_type type, const char *text, size_t size)
{
    fputc_unlocked((int)type, spool);
    fwrite_unlocked(&size, sizeof size, 1, spool);
    fwrite_unlocked(text ? text : "", 1, size, spool);
    return (int64_t)(1 + sizeof size + size);
}

static void spool_rows(struct audit *audit, sqlite3_stmt *statement, FILE *spool)
{
    static const enum cell_type types[] = { [SQLITE_INTEGER] = CELL_INTEGER,
                                            [SQLITE_FLOAT] = CELL_REAL,
                                            [SQLITE_TEXT] = CELL_TEXT,
                                            [SQLITE_BLOB] = CELL_TEXT,
                                            [SQLITE_NULL] = CELL_NULL };
    int count = sqlite3_column_count(statement);
    for (int i = 0; i < count; i++) {
        const char *name = sqlite3_column_name(statement, i);
        spool_cell(spool, CELL_TEXT, name, strlen(name));
    }
    int code;
    int64_t size = 0;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW && size < MAX_RESULT && !ferror(spool))
        for (int i = 0; i < count; i++) {
            enum cell_type type = types[sqlite3_column_type(statement, i)];
            const char *text = db_text(statement, i);
            size += spool_cell(spool, type, text, (size_t)sqlite3_column_bytes(statement, i));
        }
    if (fflush(spool) != 0 || ferror(spool))
        db_error(audit, errno, "cannot keep the result in /tmp: %s", strerror(errno));
    else if (code == SQLITE_ROW)
        db_error(audit, EFBIG,
                 "the result is larger than 4G; add a LIMIT, or use 'gatehouse export'");
    else if (code != SQLITE_DONE)
        fail_query(audit, code);
}

static bool read_row(FILE *spool, struct cell *cells, size_t count, struct buffer *texts)
{
    buffer_resize(texts, 0);
    for (size_t i = 0; i < count; i++) {
        int type = fgetc_unlocked(spool);
        size_t size;
        if (type == EOF || fread_unlocked(&size, sizeof size, 1, spool) != 1 ||
            fread_unlocked(buffer_room(texts, size), 1, size, spool) != size)
            return false;
        buffer_resize(texts, texts->length + size);
        buffer_add_byte(texts, '\0');
        cells[i] = (struct cell){ .type = type, .size = size };
    }
    const char *text = texts->data;
    for (size_t i = 0; i < count; text += cells[i++].size + 1)
        cells[i].text = text;
    return true;
}

static int show_working(void *audit)
{
    db_progress(audit, "querying", 0, 0);
    return 0;
}

/* The result goes through a file so that no pager or stopped pipe keeps the transaction open. */
int audit_sql(struct audit *audit, const char *query,
              int (*visit)(const struct cell *cells, size_t count, void *data), void *data,
              struct error *error)
{
    AUTO_FILE FILE *spool = tmpfile();
    if (!spool)
        return error_errno(error, errno, "cannot make a file in /tmp for the result");
    audit_settle(audit);
    audit_warn_of_backlog(audit);
    db_begin_read(audit);
    sqlite3_set_authorizer(audit->db, authorize, NULL);
    sqlite3_progress_handler(audit->db, 1000000, show_working, audit);
    sqlite3_stmt *statement = prepare_one(audit, query);
    size_t count = (size_t)sqlite3_column_count(statement);
    if (!audit->code)
        spool_rows(audit, statement, spool);
    sqlite3_finalize(statement);
    sqlite3_progress_handler(audit->db, 0, NULL, NULL);
    sqlite3_set_authorizer(audit->db, NULL, NULL);
    int result = db_end(audit, error);

    AUTO_FREE struct cell *cells = memory_new((count + 1) * sizeof *cells);
    AUTO_BUFFER struct buffer texts = { 0 };
    if (result == 0 && fseek(spool, 0, SEEK_SET) < 0)
        return error_errno(error, errno, "cannot read the result back");
    while (result == 0 && read_row(spool, cells, count, &texts))
        result = visit(cells, count, data);
    return result == 0 && ferror(spool) ? error_errno(error, errno, "cannot read the result back")
                                        : result;
}
