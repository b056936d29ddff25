/* A query narrows the search in three steps. The filter becomes a range of ids and a few flag
 * masks. Block summaries and the text index then rule out whole blocks. The remaining blocks are
 * read through the smallest index that has every possible match. */
#include "audit/query/query.h"

#include "audit/query/row_decode.h"
#include "audit/store/schema.h"
#include "audit/store/text_index.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"

#include <inttypes.h>
#include <string.h>
#include <sys/inotify.h>

enum { PAGE_BYTES = 128 << 10, MAX_MASKS = 10 };

/* An index, or the table. It contains every entry that has any of its flags. */
struct entry_source {
    int64_t flags;
    const char *index;
    const char *condition;
    bool covering; /* a covering index; long entries are in entry_long instead */
};

#define ROUTINE_FLAGS                                                                              \
    (ENTRY_KIND(KIND_READ) | ENTRY_OP(OP_READ) | ENTRY_OP(OP_LIST) | ENTRY_ALLOW |                 \
     ENTRY_AUTOMATIC | ENTRY_COMMAND | ENTRY_OUTCOME)

/* The smallest first. */
static const struct entry_source sources[] = {
    { ENTRY_HELD, "INDEXED BY entry_held", SCHEMA_HELD " AND " SCHEMA_SHORT, true },
    { ENTRY_OUTWARD, "INDEXED BY entry_outward", SCHEMA_OUTWARD " AND " SCHEMA_SHORT, true },
    { ~ROUTINE_FLAGS, "INDEXED BY entry_notable", SCHEMA_NOTABLE, false },
};
static const struct entry_source long_entries = { 0, "INDEXED BY entry_long", SCHEMA_LONG, false };
static const struct entry_source whole_table = { 0, "NOT INDEXED", "1", false };

/* A query under way. Entries are copied out a page at a time, each in a short transaction. */
struct query_walk {
    struct audit *audit;
    const struct audit_filter *filter;
    int64_t masks[MAX_MASKS]; /* an entry must have some flag of each */
    size_t mask_count;
    const struct entry_source *source;
    struct text_search search;
    int64_t min_id; /* the ids that are left */
    int64_t max_id;
    struct buffer sql;
    struct buffer page;
    struct row_context rows;
    size_t wanted; /* entries that the page has room for */
};

static void add_mask(struct query_walk *walk, bool wanted, int64_t mask)
{
    if (wanted)
        walk->masks[walk->mask_count++] = mask;
}

static void choose_masks(struct query_walk *walk)
{
    const struct audit_filter *filter = walk->filter;
    int64_t ops = (int64_t)filter->ops * ENTRY_OP(0);
    int64_t deciders = (int64_t)filter->deciders * ENTRY_BY(0);
    int64_t verdicts = (filter->verdicts & 1U << VERDICT_ALLOW ? ENTRY_ALLOW : 0) |
                       (filter->verdicts & 1U << VERDICT_DENY ? ENTRY_DENY : 0);
    add_mask(walk, !filter->details, ENTRY_DECISION | ENTRY_NOTE | ENTRY_LEDGER);
    add_mask(walk, filter->decisions, ENTRY_DECISION);
    add_mask(walk, filter->kinds, filter->kinds);
    add_mask(walk, filter->ops, ops);
    add_mask(walk, filter->verdicts, verdicts);
    add_mask(walk, filter->deciders, deciders);
    add_mask(walk, filter->asked, ENTRY_ASKED);
    add_mask(walk, filter->sensitive, ENTRY_SENSITIVE);
    add_mask(walk, filter->secret, ENTRY_SECRET);
    add_mask(walk, filter->notable,
             ENTRY_NOTABLE | (filter->details ? ENTRY_COMMAND | ENTRY_OUTCOME : 0));
}

static const struct entry_source *choose_source(const struct query_walk *walk)
{
    bool has_covering = walk->audit->version >= SCHEMA_COVERING;
    for (const struct entry_source *source = sources; source < sources + COUNT_OF(sources);
         source++)
        for (size_t i = 0; i < walk->mask_count; i++) {
            bool has_all_matches = !(walk->masks[i] & ~source->flags);
            bool exists = has_covering || !source->covering;
            if (has_all_matches && exists)
                return source;
        }
    return &whole_table;
}

static char ascii_lower(char byte)
{
    return (char)(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
}

/* strcasestr and LIKE spend longer on each row than SQLite takes to find it. */
static bool has_part(const char *text, size_t size, const char *part, size_t length)
{
    for (size_t at = 0; at + length <= size; at++) {
        if (length && ((text[at] ^ *part) | (text[at + length - 1] ^ part[length - 1])) & ~0x20)
            continue;
        size_t same = 0;
        while (same < length && ascii_lower(text[at + same]) == ascii_lower(part[same]))
            same++;
        if (same == length)
            return true;
    }
    return false;
}

static void contains(sqlite3_context *context, int count, sqlite3_value **values)
{
    const char *text = sqlite3_value_blob(values[0]);
    const char *part = sqlite3_value_blob(values[1]);
    sqlite3_result_int(context, has_part(text, (size_t)sqlite3_value_bytes(values[0]), part,
                                         (size_t)sqlite3_value_bytes(values[1])));
}

static void write_select(struct query_walk *walk, const struct entry_source *source)
{
    const struct audit_filter *filter = walk->filter;
    struct buffer *sql = &walk->sql;
    buffer_add_format(sql,
                      "SELECT " SQL_ENTRY_COLUMNS " FROM entry e %s" SQL_JOIN_RULE
                      "WHERE e.id BETWEEN ?1 AND ?2 AND %s",
                      source->index, source->condition);
    for (size_t i = walk->mask_count; i-- > 0;)
        buffer_add_format(sql, " AND e.facts & %" PRId64, walk->masks[i]);
    buffer_add_text(sql, filter->run ? " AND e.run = ?3" : "");
    buffer_add_text(sql, filter->since_ms ? " AND e.time_ms >= ?4" : "");
    buffer_add_text(sql, filter->until_ms ? " AND e.time_ms < ?5" : "");
    buffer_add_text(sql, filter->match ? " AND contains(e.target, ?6)" : "");
}

static void write_sql(struct query_walk *walk)
{
    write_select(walk, walk->source);
    if (walk->source->covering) {
        buffer_add_text(&walk->sql, " UNION ALL ");
        write_select(walk, &long_entries);
    }
    buffer_add_text(&walk->sql, walk->filter->backwards ? " ORDER BY 1 DESC" : " ORDER BY 1");
}

static void choose_range(struct query_walk *walk)
{
    const struct audit_filter *filter = walk->filter;
    struct audit *audit = walk->audit;
    walk->min_id = filter->after_id < INT64_MAX ? filter->after_id + 1 : INT64_MAX;
    walk->max_id = db_number(audit, "SELECT max(id) FROM entry", "");
    if (filter->before_id && filter->before_id <= walk->max_id)
        walk->max_id = filter->before_id - 1;
    if (!filter->run)
        return;
    int64_t start = db_number(audit, "SELECT start_id FROM run WHERE id = ?", "i", filter->run);
    int64_t end =
        db_number(audit, "SELECT max(end_id, late_id) FROM run WHERE id = ?", "i", filter->run);
    walk->min_id = start > walk->min_id ? start : walk->min_id;
    walk->max_id = end && end < walk->max_id ? end : walk->max_id;
}

static bool summary_may_match(const struct query_walk *walk, const struct block_summary *block)
{
    const struct audit_filter *filter = walk->filter;
    for (size_t i = 0; i < walk->mask_count; i++)
        if (!(block->flags & walk->masks[i]))
            return false;
    return block->last_ms >= filter->since_ms &&
           (!filter->until_ms || block->first_ms < filter->until_ms) &&
           (!filter->run || block_has_run(block, filter->run));
}

static bool may_match(struct query_walk *walk, int64_t id)
{
    if (!walk->filter->match)
        return true;
    if (!text_index_may_match(walk->audit, &walk->search, id))
        return false;
    /* Reading a block from a covering index is cheaper than loading its Bloom filter. */
    if (walk->source->covering)
        return true;
    struct block_summary block;
    block_load(walk->audit, id, &block);
    return block_has_text(&block, walk->filter->match);
}

/* Returns whether the page is full. */
static bool read_block(struct query_walk *walk, int64_t block)
{
    const struct audit_filter *filter = walk->filter;
    int64_t first = block << BLOCK_SHIFT;
    int64_t last = first | ((1 << BLOCK_SHIFT) - 1);
    /* SQLite ignores a value for a parameter beyond the statement's last. */
    sqlite3_stmt *row =
        db_query(walk->audit, walk->sql.data, "iiiiis", first > walk->min_id ? first : walk->min_id,
                 last < walk->max_id ? last : walk->max_id, filter->run, filter->since_ms,
                 filter->until_ms, filter->match);
    while (db_step(walk->audit, row)) {
        struct audit_entry entry;
        entry_read(row, &entry);
        row_pack(&walk->rows, &entry, &walk->page);
        if (filter->backwards)
            walk->max_id = entry.id - 1;
        else
            walk->min_id = entry.id + 1;
        if (--walk->wanted == 0 || walk->page.length >= PAGE_BYTES)
            return true;
    }
    return false;
}

static int read_page(struct query_walk *walk, struct error *error)
{
    struct audit *audit = walk->audit;
    buffer_resize(&walk->page, 0);
    db_begin_read(audit);
    AUTO_FREE char *blocks = string_format(
        "SELECT " BLOCK_COLUMNS " FROM block %s WHERE id BETWEEN ? AND ? ORDER BY id %s",
        audit->version >= SCHEMA_COVERING ? "INDEXED BY block_brief" : "",
        walk->filter->backwards ? "DESC" : "");
    sqlite3_stmt *row =
        db_query(audit, blocks, "ii", walk->min_id >> BLOCK_SHIFT, walk->max_id >> BLOCK_SHIFT);
    bool full = false;
    while (!full && db_step(audit, row)) {
        struct block_summary block;
        block_read(row, &block);
        full = summary_may_match(walk, &block) && may_match(walk, block.id) &&
               read_block(walk, block.id);
    }
    if (!full)
        walk->max_id = 0;
    return db_end(audit, error);
}

int audit_query(struct audit *audit, const struct audit_filter *filter,
                int (*visit)(const struct audit_row *row, void *data), void *data,
                struct error *error)
{
    if (filter->match)
        sqlite3_create_function(audit->db, "contains", 2, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                                contains, NULL, NULL);
    struct query_walk walk = { .audit = audit,
                               .filter = filter,
                               .rows = { .audit = audit, .filter = filter } };
    if (filter->match)
        walk.search = text_index_search(filter->match);
    choose_masks(&walk);
    walk.source = choose_source(&walk);
    write_sql(&walk);
    choose_range(&walk);
    int result = db_end(audit, error);

    size_t limit = filter->limit ? filter->limit : SIZE_MAX;
    size_t visited = 0;
    int64_t total = walk.max_id - walk.min_id;
    while (result == 0 && walk.min_id <= walk.max_id && visited < limit) {
        walk.wanted = filter->project ? SIZE_MAX : limit - visited;
        db_progress(audit, "reading", total - (walk.max_id - walk.min_id), total);
        result = read_page(&walk, error);
        for (size_t at = 0; result == 0 && at < walk.page.length && visited < limit;) {
            struct row_source source;
            at += row_unpack(walk.page.data + at, &source);
            result = row_visit(&walk.rows, &source, visit, data, &visited, error);
        }
    }
    row_context_release(&walk.rows);
    buffer_release(&walk.sql);
    buffer_release(&walk.page);
    return result;
}

static int copy_row(const struct audit_row *row, void *data)
{
    *(struct audit_row **)data = audit_row_copy(row);
    return 0;
}

int audit_query_id(struct audit *audit, int64_t id,
                   int (*visit)(const struct audit_row *row, void *data), void *data,
                   struct error *error)
{
    struct audit_row *row = NULL;
    int result = 0;
    if (id > 0 && id < INT64_MAX) {
        struct audit_filter filter = { .after_id = id - 1, .before_id = id + 1, .details = true };
        result = audit_query(audit, &filter, copy_row, &row, error);
    }
    if (result == 0)
        result =
            row ? visit(row, data)
                : error_message(error, ENOENT, "there is no event %" PRId64 " in the history", id);
    audit_row_free(row);
    return result;
}

int64_t audit_newest_id(struct audit *audit, struct error *error)
{
    int64_t id = db_number(audit, "SELECT max(id) FROM entry", "");
    int result = db_end(audit, error);
    return result < 0 ? result : id;
}

int audit_watch(struct audit *audit, struct error *error)
{
    AUTO_FD int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0 || inotify_add_watch(fd, audit->folder, IN_ATTRIB) < 0)
        return error_errno(error, errno, "cannot watch %s", audit->folder);
    return fd_take(&fd);
}

int audit_command_find(struct audit *audit, int64_t run, uint64_t serial, struct string_list *argv,
                       uint64_t *parent, int *pid, struct error *error)
{
    sqlite3_stmt *row =
        db_query(audit, "SELECT command, parent, pid FROM commands WHERE run = ? AND serial = ?",
                 "ii", run, (int64_t)serial);
    if (!db_step(audit, row) || !db_text(row, 0)) {
        db_error(audit, ENOENT, "run %" PRId64 " has no command %" PRIu64, run, serial);
        return db_end(audit, error);
    }
    entry_unquote(db_text(row, 0), argv);
    if (parent)
        *parent = (uint64_t)sqlite3_column_int64(row, 1);
    if (pid)
        *pid = sqlite3_column_int(row, 2);
    return db_end(audit, error);
}

int audit_rule_use(struct audit *audit, int64_t id, const char *line, struct audit_use *use,
                   struct error *error)
{
    AUTO_FREE char *stored = id || !line ? NULL : redact_policy(line);
    sqlite3_stmt *row =
        id ? db_query(audit, "SELECT sum(hits), max(last_ms) FROM rule_text WHERE saved = ?", "i",
                      id)
           : db_query(audit,
                      "SELECT sum(hits), max(last_ms) FROM rule_text WHERE line = ? AND NOT saved",
                      "s", stored);
    *use = (struct audit_use){ 0 };
    if (db_step(audit, row))
        *use = (struct audit_use){ sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1) };
    return db_end(audit, error);
}
