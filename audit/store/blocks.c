#include "audit/store/blocks.h"

#include "audit/store/schema.h"
#include "share/base/memory.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_DOCUMENT = 1 << 20, MAX_TRIGRAMS = 48, MERGE_PAGES = 256 };

/* The whole document of a block with too much text. Every search matches it. */
#define TOO_LONG "ANY"

#define IN_BLOCK "id BETWEEN ?1 << 7 AND (?1 << 7) + 127"
_Static_assert(BLOCK_SHIFT == 7, "as in the SQL here; it is a stored format");

/* The rows that the table `block` should have for block ?1. The seqs are of routine reads. */
#define BLOCK_ROWS                                                                                 \
    "SELECT ?1, run, min(time_ms), max(time_ms), min(seq) FILTER (WHERE " SCHEMA_ROUTINE "),"      \
    " max(seq) FILTER (WHERE " SCHEMA_ROUTINE ") FROM entry WHERE " IN_BLOCK " GROUP BY run"

/* A target is any bytes, but FTS5 reads UTF-8, and its releases differ on what is malformed. So
 * it gets printable lower-case ASCII, without the quote of its query syntax. */
static char fold(char byte)
{
    char ascii = (char)(byte & 0x7f);
    if (ascii >= 'A' && ascii <= 'Z')
        return (char)(ascii | 0x20);
    return (char)(ascii < ' ' || ascii > '~' || ascii == '"' ? ' ' : ascii);
}

/* Only the set of trigrams matters, so the start that a target shares with the one before is left
 * out. Two spaces follow each, so that every byte starts a trigram. */
static void write_document(struct audit *audit, int64_t block, struct buffer *document)
{
    AUTO_BUFFER struct buffer previous = { 0 };
    sqlite3_stmt *row = db_query(
        audit, "SELECT target FROM entry WHERE " IN_BLOCK " AND target NOTNULL ORDER BY id", "i",
        block);
    while (document->length <= MAX_DOCUMENT && db_step(audit, row)) {
        const char *target = db_text(row, 0);
        size_t length = strlen(target);
        size_t shared = 0;
        while (shared < previous.length && target[shared] == previous.data[shared])
            shared++;
        size_t start = shared > 2 ? shared - 2 : 0;
        size_t at = document->length;
        buffer_add(document, target + start, length - start);
        for (; at < document->length; at++)
            document->data[at] = fold(document->data[at]);
        buffer_add(document, "  ", 2);
        buffer_resize(&previous, 0);
        buffer_add(&previous, target, length);
    }
    sqlite3_reset(row);
    if (document->length > MAX_DOCUMENT) {
        buffer_resize(document, 0);
        buffer_add_text(document, TOO_LONG);
    }
}

int64_t blocks_newest(struct audit *audit)
{
    return db_number(audit, "SELECT max(id) + 1 FROM entry", "") >> BLOCK_SHIFT;
}

void blocks_add(struct audit *audit, int64_t block)
{
    db_run(audit, "INSERT OR FAIL INTO block " BLOCK_ROWS, "i", block);
    if (!sqlite3_changes(audit->db))
        return;
    AUTO_BUFFER struct buffer document = { 0 };
    write_document(audit, block, &document);
    db_run(audit, "INSERT OR FAIL INTO block_text(rowid, text) VALUES(?, ?)", "is", block,
           buffer_text(&document));
}

void blocks_remove(struct audit *audit, int64_t block)
{
    db_run(audit, "DELETE FROM block WHERE id = ?", "i", block);
    if (!sqlite3_changes(audit->db))
        return;
    AUTO_BUFFER struct buffer document = { 0 };
    write_document(audit, block, &document);
    db_run(audit, "INSERT OR FAIL INTO block_text(block_text, rowid, text) VALUES('delete', ?, ?)",
           "is", block, buffer_text(&document));
}

/* The first complete block from `block` on that has entries, or -1. */
static int64_t next_block(struct audit *audit, int64_t block)
{
    int64_t id = db_number(audit, "SELECT min(id) FROM entry WHERE id >= max(1, ?)", "i",
                           block << BLOCK_SHIFT);
    return id && id >> BLOCK_SHIFT < blocks_newest(audit) ? id >> BLOCK_SHIFT : -1;
}

void blocks_add_all(struct audit *audit)
{
    for (int64_t block = 0; (block = next_block(audit, block)) >= 0; block++)
        blocks_add(audit, block);
}

/* A negative amount starts a merge of all segments, and a positive one continues it. */
bool blocks_compact(struct audit *audit, bool first)
{
    int before = sqlite3_total_changes(audit->db);
    db_run(audit, "INSERT INTO block_text(block_text, rank) VALUES('merge', ?)", "i",
           (int64_t)(first ? -MERGE_PAGES : MERGE_PAGES));
    return sqlite3_total_changes(audit->db) - before >= 2;
}

/* Fills in the value of ?6, and returns the condition on `block` that uses it. */
static const char *match_text(const char *text, struct buffer *value)
{
    size_t length = strlen(text);
    if (length < 3) {
        for (; *text; text++)
            buffer_add_byte(value, fold(*text));
        return " AND id IN (SELECT doc FROM block_trigram WHERE term BETWEEN ?6 AND ?6 || '~~'"
               " UNION ALL SELECT rowid FROM block_text('" TOO_LONG "'))";
    }
    /* Paths differ most at their ends. */
    buffer_add_text(value, TOO_LONG " OR (");
    for (const char *at = text + length - MIN(length, MAX_TRIGRAMS + 2); at[2]; at++)
        buffer_add_format(value, "\"%c%c%c\"%s", fold(at[0]), fold(at[1]), fold(at[2]),
                          at[3] ? " AND " : ")");
    return " AND id IN (SELECT rowid FROM block_text(?6))";
}

static void add_range(struct buffer *ranges, struct id_range within, int64_t first, int64_t last)
{
    struct id_range range = { MAX(first, within.first), MIN(last, within.last) };
    struct id_range *previous =
        ranges->length ? (struct id_range *)(ranges->data + ranges->length) - 1 : NULL;
    if (range.first > range.last)
        return;
    if (previous && previous->last + 1 >= range.first)
        previous->last = range.last;
    else
        buffer_add(ranges, &range, sizeof range);
}

void blocks_search(struct audit *audit, const struct block_search *search, struct id_range within,
                   struct buffer *ranges)
{
    bool has_text = search->text && *search->text;
    if (!search->run && !search->since_ms && !search->until_ms && !has_text) {
        add_range(ranges, within, within.first, within.last);
        return;
    }
    /* The test of the run's end only saves reading the repeats of old runs. */
    const char *or_repeated =
        " OR run IN (SELECT r.id FROM run r LEFT JOIN entry e ON e.id = r.end_id"
        "  WHERE e.id ISNULL OR e.time_ms >= ?4) AND EXISTS (SELECT 1 FROM repeat r"
        "  WHERE r.run = block.run AND r.seq BETWEEN first_seq AND last_seq AND r.last_ms >= ?4)";
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_FREE char *sql = string_format(
        "SELECT id FROM block WHERE id BETWEEN ?1 AND ?2 AND (NOT ?3 OR run = ?3)"
        " AND (NOT ?4 OR last_ms >= ?4 %s) AND (NOT ?5 OR first_ms < ?5) %s ORDER BY id",
        search->repeats ? or_repeated : "", has_text ? match_text(search->text, &text) : "");
    sqlite3_stmt *row =
        db_query(audit, sql, "iiiiis", within.first >> BLOCK_SHIFT, within.last >> BLOCK_SHIFT,
                 search->run, search->since_ms, search->until_ms, text.data);
    while (db_step(audit, row)) {
        int64_t first = sqlite3_column_int64(row, 0) << BLOCK_SHIFT;
        add_range(ranges, within, first, first | ((1 << BLOCK_SHIFT) - 1));
    }
    add_range(ranges, within, blocks_newest(audit) << BLOCK_SHIFT, INT64_MAX);
}

static void document_of(sqlite3_context *context, int count, sqlite3_value **values)
{
    struct buffer document = { 0 };
    write_document(sqlite3_user_data(context), sqlite3_value_int64(values[0]), &document);
    sqlite3_result_text(context, buffer_take(&document), -1, free);
}

/* FTS5 can compare an index with its content, but only in a table that has content and may be
 * written. So this checks a temporary copy, which takes no lock on the history. */
static void check_text(struct audit *audit)
{
    sqlite3_create_function(audit->db, "document", 1, SQLITE_UTF8, audit, document_of, NULL, NULL);
    db_script(audit, "CREATE TEMP VIEW document AS SELECT id, document(id) AS text"
                     " FROM (SELECT DISTINCT id FROM main.block);"
                     "CREATE VIRTUAL TABLE temp.copy USING fts5(text, content = document,"
                     " content_rowid = id, " SCHEMA_TEXT_OPTIONS ");"
                     "DELETE FROM copy_data; INSERT INTO copy_data SELECT * FROM block_text_data;"
                     "INSERT INTO copy_idx SELECT * FROM block_text_idx");
    const char *check = "INSERT INTO copy(copy, rank) VALUES('integrity-check', 1)";
    int code = audit->code ? SQLITE_OK : sqlite3_exec(audit->db, check, NULL, NULL, NULL);
    if (code == SQLITE_CORRUPT)
        db_error(audit, EBADMSG, "the index that finds text was edited");
    else if (code != SQLITE_OK)
        db_sqlite_error(audit, code);
    db_reset_all(audit);
    db_script(audit, "DROP TABLE temp.copy; DROP VIEW temp.document");
}

void blocks_check(struct audit *audit)
{
    for (int64_t block = 0; (block = next_block(audit, block)) >= 0; block++)
        if (db_number(audit,
                      "SELECT 1 FROM (" BLOCK_ROWS " EXCEPT SELECT * FROM block WHERE id = ?1)",
                      "i", block))
            db_error(audit, EBADMSG,
                     "the index that finds events %" PRId64 " to %" PRId64 " was edited",
                     block << BLOCK_SHIFT, ((block + 1) << BLOCK_SHIFT) - 1);
    check_text(audit);
}
